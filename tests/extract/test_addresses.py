"""What the driver is given for a URL. Nothing here connects."""

import pytest

from dwa_core.extract.addresses import Address


@pytest.mark.parametrize(
    ("written", "given"),
    [
        ("erp.example/db", "erp.example/db?encrypt=true"),
        ("erp.example/db?appname=a", "erp.example/db?appname=a&encrypt=true"),
        ("erp.example/db?encrypt=false", "erp.example/db?encrypt=false"),
        ("localhost:1433/db", "localhost:1433/db"),
    ],
)
def test_traffic_to_another_machines_sql_server_is_encrypted_unless_the_url_says_otherwise(tmp_path, written, given):
    assert Address.parse(f"sqlserver://me:p%40ss@{written}", tmp_path).url == f"mssql://me:p%40ss@{given}"
