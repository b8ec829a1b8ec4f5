"""A path that cannot be written to is refused in words."""

import pytest


@pytest.mark.parametrize("command", [["docs"], ["sql"], ["export", "dbt"]], ids=" ".join)
def test_an_output_below_a_file_names_the_fault(site, command):
    result = site.simple().command(*command, "--out", str(site.write("file", "") / "out"))
    assert (result.exit_code, "is a file, where a folder is needed" in result.output) == (1, True), result.output
