"""The T-SQL adapter: signing in and errors, with a stand-in for the driver; and what needs a live server."""

import os
from datetime import datetime
from decimal import Decimal
from unittest import mock

import mssql_python
import pytest

from dwa_core.errors import TransientError
from dwa_core.warehouse.interfaces import DataError, WarehouseError
from tests.harness import group, model, source

TARGET = {"type": "sqlserver", "host": "127.0.0.1", "database": "dw"}
SECRET = {"fieldKey": "v", "classification": {"category": "a", "sensitive": True}}


@pytest.fixture
def connect(monkeypatch):
    """Stands in for the driver's `connect`, and for Entra. Each query gives one row with `yes` as 0."""
    connect = mock.Mock()
    cursor = connect.return_value.cursor.return_value
    cursor.description, cursor.nextset.return_value = [("yes", int)], False
    cursor.execute.side_effect = lambda *_, **__: setattr(cursor.fetchmany, "side_effect", [[(0,)], []])
    monkeypatch.setattr("mssql_python.connect", connect)
    monkeypatch.setattr("azure.identity.DefaultAzureCredential", lambda **options: options)
    return connect


def test_it_signs_in_by_password_or_else_with_entra_and_always_encrypts(site, connect, monkeypatch):
    monkeypatch.setenv("AZURE_CLIENT_ID", "app")
    monkeypatch.setenv("PASSWORD", "a;b}")
    login = {"user": "me", "password": "${PASSWORD}", "port": 14330, "trustServerCertificate": True}
    for target in (TARGET | login, TARGET, TARGET | {"type": "fabric"}):
        site.configure(target=target).rows("SELECT 1")
    by_password, by_entra, fabric = (each.kwargs for each in connect.call_args_list)
    given = {"uid": "me", "pwd": "a;b}", "server": "tcp:127.0.0.1,14330", "trustservercertificate": "yes"}
    assert by_password.items() >= given.items()
    assert "token_provider" not in by_password
    assert by_entra["token_provider"] == fabric["token_provider"] == {"managed_identity_client_id": "app"}
    assert (by_entra["trustservercertificate"], by_entra["encrypt"], fabric["encrypt"]) == ("no", "yes", "yes")


@pytest.mark.parametrize(
    ("keys", "fix"), [({"user": "me"}, "both user and password"), ({"host": "sql1,1433"}, "A port goes in port")]
)
def test_half_a_login_and_a_host_with_more_in_it_are_refused(site, keys, fix):
    assert fix in site.configure(target=TARGET | keys).command("validate").output


@pytest.mark.parametrize(
    ("state", "number", "message", "kind", "words"),
    [
        ("42000", 40501, "[Microsoft][SQL Server]The service is busy.", TransientError, "Server: The service"),
        ("40001", 1205, "Deadlock", TransientError, "Deadlock"),
        ("42000", 24556, "Update conflict", TransientError, "conflict"),
        ("08001", 0, "TCP Provider: refused", TransientError, "host and port"),
        ("08001", 0, "SSL Provider: certificate verify failed", WarehouseError, "trustServerCertificate"),
        ("28000", 18456, "Login failed for user 'me'.", WarehouseError, "Check the target's database and user"),
        ("42000", 8114, "Error converting data type", DataError, "converting"),
        ("42S02", 208, "Invalid object name", WarehouseError, "Invalid object"),
    ],
)
def test_only_an_error_that_may_pass_is_tried_again(site, connect, state, number, message, kind, words):
    connect.side_effect = mssql_python.OperationalError("failed", message, sqlstate=state, native_error=number)
    with pytest.raises(kind, match=words) as raised:
        site.configure(target=TARGET).rows("SELECT 1")
    assert type(raised.value) is kind


def test_a_serverless_database_is_waited_for_but_not_for_ever(site, connect, monkeypatch):
    monkeypatch.setattr("dwa_core.warehouse.sqlserver._PAUSES_TO_RESUME", (0, 0))
    paused = mssql_python.OperationalError("failed", "Not currently available", sqlstate="HY000", native_error=40613)
    connect.side_effect = [paused, paused, connect.return_value, paused, paused, paused]
    assert site.configure(target=TARGET).rows("SELECT 0") == [(0,)]
    with pytest.raises(TransientError, match="Not currently available"):
        site.rows("SELECT 0")


def test_a_user_who_would_see_masks_loads_nothing(site, connect):
    site.configure(target=TARGET).simple(source={"fields": [{"fieldKey": "id", "dataType": "Integer"}, SECRET]})
    assert "would see masked values" in site.deliver(1, "1,a").command("run").output
    assert not any("CREATE" in each.args[0] for each in connect().cursor().execute.call_args_list)


@pytest.mark.engines("duckdb", "postgres")
def test_case_and_spaces_at_the_end_tell_values_apart(site):
    dimension = {"name": "Dim", "kind": "dimension", "sql": "SELECT id, v FROM core.thing", "key": "id"}
    site.write("marts/all.yaml", dimension)
    site.simple(key_type="Varchar").deliver(1, "a,x", "A,x").load().deliver(2, 'a,"x "', "A,X").load()
    assert (site.versions("a"), site.versions("A")) == ("x[1,2) x [2,-)", "x[1,2) X[2,-)")
    assert site.table("mart.dim", "id, v") == [("A", "X"), ("a", "x "), (None, None)]


@pytest.mark.engines("duckdb", "postgres")
def test_old_and_far_days_start_at_their_zones_midnight_and_products_keep_their_decimals(site):
    product = {"from": "price", "to": "Thing.Worth", "optionalCalculation": "price * n"}
    site.declare(
        source("t", "id:Integer", "day:Date", "price:Decimal", "n:Integer", timeZone="Europe/Oslo"),
        model("Thing", "*Id:Integer", "Worth:Decimal"),
        group("t", "id>Thing.Id", product, effectiveFrom="day"),
    )
    rows = ("1,1995-10-15,0.123456789,3", "2,2050-07-01,5000000000.5,2", "3,2026-07-01,,1")
    assert site.deliver(1, *rows, header="id,day,price,n").load().table("core.thing", "id, dwa_valid_from, worth") == [
        (1, datetime(1995, 10, 14, 23), Decimal("0.370370367")),
        (2, datetime(2050, 6, 30, 22), Decimal(10_000_000_001)),
        (3, datetime(2026, 6, 30, 22), None),
    ]


@pytest.mark.live
@pytest.mark.skipif("sqlserver" not in os.environ.get("DWA_TEST_TARGET", ""), reason="it needs a live SQL Server")
@pytest.mark.parametrize("engine", ["live"])
class TestOnAServer:
    def test_a_file_with_a_key_that_no_index_takes_is_held(self, site):
        site.simple(key_type="Varchar").deliver(1, f"{'a' * 450},x").deliver(2, f"{'a' * 901},y")
        assert "a key is longer than the 900 bytes" in site.trouble().reason
        assert site.table("core.thing", "v") == [("x",)]

    def test_descriptions_are_extended_properties_and_change_in_place(self, site):
        query = """SELECT CAST(value AS NVARCHAR(99)) FROM sys.extended_properties
            WHERE major_id = OBJECT_ID('core.thing') AND minor_id = 0"""
        for description in ("One.", "It's Łódź \\\nGO"):
            assert site.simple(model={"description": description}).load().rows(query) == [(description,)]

    def test_the_scripts_load_what_dwa_would(self, site):
        site.simple().command("sql", "--out", str(site.folder / "sql"))
        batches = [each for path in sorted(site.folder.glob("sql/*/*")) for each in path.read_text().split("\nGO\n")]
        *ddl, load = (each for each in batches if each.strip())
        rows = """INSERT INTO published.t_rows (id, v, dwa_content_id, dwa_row) VALUES (1, 'a', 1, 1), (1, 'b', 2, 1);
            INSERT INTO dwa.files (source, file_id, content_id, path, delivery_time, is_full, status)
            VALUES ('t', 1, 1, 'a', '2026-01-01', 0, 'accepted'), ('t', 2, 2, 'b', '2026-01-02', 0, 'accepted')"""
        with site.opened() as embedded, embedded.services.warehouse.session() as session:
            session.run(
                [*(each.partition("\n\n")[2] if each.startswith("--") else each.strip() for each in ddl), rows, load]
            )
        assert site.versions() == "a[1,2) b[2,-)"

    def test_doctor_and_query_answer_and_change_nothing(self, site):
        site.simple().deliver(1, "1,a").load()
        assert site.command("doctor").exit_code == 0
        assert "read-only" in site.command("query", "SELECT 1 DELETE FROM core.thing").output
        assert (
            "only" in site.command("query", "WITH a AS (SELECT v + 'only' AS v FROM core.thing) SELECT * FROM a").output
        )
        assert site.table("core.thing", "v") == [("a",)]
