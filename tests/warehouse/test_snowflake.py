"""What is particular to Snowflake, on fakesnow."""

import inspect
import json
import re

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from snowflake.connector import errors
from snowflake.connector.connection import DEFAULT_CONFIGURATION
from snowflake.connector.cursor import SnowflakeCursor
from snowflake.connector.errorcode import ER_WIF_CREDENTIALS_NOT_FOUND

from dwa_core.errors import TransientError
from dwa_core.hosting.local import Folder
from dwa_core.ledger.messages import Arrival, Load
from dwa_core.publish import versions
from dwa_core.runtime.handlers import handle
from dwa_core.warehouse import snowflake
from dwa_core.warehouse.interfaces import DataError, WarehouseError
from tests import emulators
from tests.harness import fields, task
from tests.intake.files import parquet

pytestmark = pytest.mark.engines("snowflake")
SECRET = {"fieldKey": "v", "classification": {"sensitive": True}}


@pytest.fixture
def fake(engines):
    return engines["snowflake"]


def retarget(site, **settings):
    return site.configure(target=site.settings["target"] | settings)


@pytest.mark.parametrize("files", [1, 20])
def test_a_small_load_takes_at_most_15_round_trips_and_a_burst_no_more(site, fake, files):
    site.simple().deliver(1, "1,a").load()
    for number in range(files):
        site.deliver(2 + number, f"1,v{number}", f"{2 + number},new")
    with site.opened() as embedded:
        fake.calls.clear()
        for message in (Arrival(source="t"), Load(group="things")):
            handle(embedded.services, message)
        assert (len(fake.calls), fake.calls[-1]) == (13, ["COMMIT"])
    assert len(site.table("core.thing")) == files + 1


def test_no_ddl_is_sent_inside_a_transaction(site, fake):
    site.write(
        "tasks/t.yaml",
        task("job", runCommand="DELETE FROM core.thing WHERE FALSE; CREATE OR REPLACE TABLE mart.x (n INT)"),
    )
    site.simple(source={"maxRejectedRows": 1}).deliver(2, "1,a", "x,b").load().deliver(1, "1,b", ",c").load()
    site.simple(source={"maxRejectedRows": 1}, value={"optionalCalculation": "upper(v)"}).load(rebuild=True)
    inside, words = False, set()
    for statement in (statement for call in fake.calls for statement in call):
        word = statement.split()[0]
        inside = word == "BEGIN" or (inside and word not in ("COMMIT", "ROLLBACK"))
        words |= {word} if inside else set()
    assert words == {"BEGIN", "INSERT", "UPDATE", "DELETE", "COPY"}
    assert {"NULL_IF = ()" in each for call in fake.calls for each in call if each.startswith("COPY")} == {True}


def test_sign_in_is_by_workload_identity_or_key_pair_with_options_that_the_connector_has(site, fake, monkeypatch):
    site.simple().load()
    assert fake.connections[-1]["authenticator"] == "WORKLOAD_IDENTITY"
    key = rsa.generate_private_key(65537, 2048)
    pem = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.BestAvailableEncryption(b"open")
    )
    monkeypatch.setenv("KEY", pem.decode())
    assert "privateKeyPassphrase" in retarget(site, privateKey="${KEY}").command("run").output
    retarget(site, privateKeyPassphrase="open").load()
    assert fake.connections[-1]["private_key"].private_numbers() == key.private_numbers()
    assert {name for options in fake.connections for name in options} <= DEFAULT_CONFIGURATION.keys()
    assert "multi_statement_savedIds" in inspect.getsource(SnowflakeCursor.__mro__[1])


def in_an_app(monkeypatch):
    for name in ("IDENTITY_ENDPOINT", "IDENTITY_HEADER"):
        monkeypatch.setenv(name, "unused")


def test_outside_an_app_nothing_asks_for_a_managed_identity_unless_told_to(site, fake, monkeypatch):
    before = len(fake.connections)
    result = retarget(site, authenticator=None).simple().command("plan")
    assert (result.exit_code, "externalbrowser" in result.output, len(fake.connections)) == (2, True, before)
    in_an_app(monkeypatch)
    assert (site.command("plan").exit_code, fake.connections[-1]["authenticator"]) == (0, "WORKLOAD_IDENTITY")


def test_a_person_signs_in_by_a_browser_or_a_named_connection_which_an_app_ignores(site, fake, monkeypatch):
    def prompting(**options):
        print("Going to open a browser")
        return fake._connect(**options)

    def signed_in():
        assert json.loads(site.command("query", "SELECT 1 AS n", "--json").stdout) == [{"n": 1}]
        assert fake.connections[-1].keys() - {"connection_name"} <= DEFAULT_CONFIGURATION.keys()
        return [fake.connections[-1].get(name) for name in ("user", "authenticator", "connection_name", "role")]

    with monkeypatch.context() as patch:
        patch.setattr("snowflake.connector.connect", prompting)
        retarget(site, authenticator="externalbrowser", user="me@example.com").simple()
        assert signed_in() == ["me@example.com", "EXTERNALBROWSER", None, "DWA_LOADER"]
        retarget(site, authenticator=None, user="DWA", connection="work")
        assert signed_in() == [None, None, "work", "DWA_LOADER"]
    in_an_app(monkeypatch)
    assert signed_in() == ["DWA", "WORKLOAD_IDENTITY", None, "DWA_LOADER"]
    assert "no browser" in retarget(site, authenticator="externalbrowser").command("plan").output


def test_a_missing_token_points_to_the_consent(engine):
    error = errors.ProgrammingError("Error fetching Azure metadata: 400", errno=ER_WIF_CREDENTIALS_NOT_FOUND)
    assert "administrator must consent" in str(snowflake._ours(error))


def test_deploy_stops_before_any_row_lands_if_the_account_cannot_mask(site, fake, monkeypatch):
    execute = emulators._SnowflakeConnection._execute

    def standard_edition(connection, run, statement):
        if "MASKING POLICY" in statement:
            raise errors.ProgrammingError("Unsupported feature 'MASKING POLICY'.", errno=2, sqlstate="0A000")
        return execute(connection, run, statement)

    monkeypatch.setattr(emulators._SnowflakeConnection, "_execute", standard_edition)
    result = site.simple(source={"fields": fields("id:Integer", SECRET)}).deliver(1, "1,a").command("run")
    assert (result.exit_code, "masking: false" in result.output, site.table("dwa.files")) == (1, True, [])
    assert retarget(site, masking=False).load().versions() == "a[1,-)"


def test_masks_follow_a_changed_classification_and_a_second_deploy_sends_no_ddl(site, fake):
    def changes():
        fake.calls.clear()
        site.command("deploy", "--rebuild")
        found = re.findall(r'ALTER \w+ (\S+) MODIFY COLUMN "V" (\w+) MASKING', str(fake.calls))
        return {(name.replace('"', "").lower(), verb) for name, verb in found}

    site.simple().load().simple(source={"fields": fields("id:Integer", SECRET)})
    tables = {"published.t_rows", "ensemble.past_thing_things", "core.thing"}
    assert changes() == {
        (name, "SET") for name in [*tables, "published.t", "ensemble.sat_thing_things", "core.thing_history"]
    }
    assert (changes(), re.findall("'(?:CREATE|ALTER|DROP|COMMENT) ", str(fake.calls))) == (set(), [])
    site.simple()
    assert changes() == {(name, "UNSET") for name in tables}


def test_large_parquet_is_copied_from_the_stage_and_its_etag_checked_before_commit(site, fake, tmp_path, monkeypatch):
    monkeypatch.setattr(versions, "LARGE_FILE_BYTES", 0)
    name, content = (
        "t_2026-01-01.parquet",
        parquet(tmp_path, "SELECT range AS id, md5(range::VARCHAR) AS v FROM range(500)"),
    )
    retarget(site, stage="dwa.lake").simple().load().land(name, content)
    read, stat, sizes, looks = Folder.read, Folder.stat, [], []

    def counted(*arguments):
        for piece in read(*arguments):
            sizes.append(len(piece))
            yield piece

    def overwritten_once(folder, path):
        if "COPY INTO" in str(fake.calls[-1]) and not looks:
            looks.append(site.land(name, content))
        return stat(folder, path)

    monkeypatch.setattr(Folder, "read", counted)
    monkeypatch.setattr(Folder, "stat", overwritten_once)
    with site.opened() as embedded, embedded.services.warehouse.session() as session:
        session.run(["CREATE STAGE dwa.lake"])
        session.run([f"PUT 'file://{site.folder}/published/{name}' @dwa.lake AUTO_COMPRESS = FALSE"])
    fake.calls.clear()
    assert site.load().rows("SELECT COUNT(*), MAX(dwa_row) FROM published.t") == [(500, 500)]
    assert (fake.calls.count(["ROLLBACK"]), len(site.table("dwa.files")), "PUT" in str(fake.calls)) == (1, 1, False)
    assert sum(sizes) < len(content) / 4
    assert {"NULL_IF = ()" in each for call in fake.calls for each in call if each.startswith("COPY")} == {True}


def in_a_batch(message):
    start = 'Execution of multiple statements failed on statement "INSERT ..." (at line 1, position 0).'
    return errors.ProgrammingError(
        f"{start}\n{message} in SYSTEM$MULTISTMT at ' throw'", errno=100132, sqlstate="P0000"
    )


@pytest.mark.parametrize(
    ("error", "kind"),
    [
        (errors.ProgrammingError("SQL execution canceled", errno=604), TransientError),
        (errors.DatabaseError("Could not connect", errno=250001), TransientError),
        (errors.DatabaseError("JWT token is invalid", errno=250001), WarehouseError),
        (errors.ProgrammingError("Numeric value 'x' is not recognized", errno=100038, sqlstate="22018"), DataError),
        (errors.ProgrammingError("Statement '1' has locked table 'T' in transaction 2", errno=625), TransientError),
        (in_a_batch("Statement '1' has locked table 'T' in transaction 2"), TransientError),
        (in_a_batch("Statement reached its statement or warehouse timeout of 5 second(s)"), TransientError),
        (in_a_batch("No active warehouse selected in the current session."), WarehouseError),
        (in_a_batch("SQL compilation error: invalid identifier"), WarehouseError),
        (in_a_batch("Numeric value 'x' is not recognized"), DataError),
        (in_a_batch("Numeric value 'canceled' is not recognized"), DataError),
        (in_a_batch("Numeric value 'Warehouse 7' is not recognized"), DataError),
    ],
)
def test_errors_are_told_apart_by_number(error, kind, engine):
    assert type(snowflake._ours(error)) is kind
