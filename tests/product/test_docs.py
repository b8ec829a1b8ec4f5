"""The manual's examples run, and its links lead somewhere."""

import json
import re
import shlex

import pytest
import yaml
from jsonschema import Draft202012Validator

from docs.generate import generated
from dwa_core.cli.starter import EXAMPLES
from tests.harness import ROOT
from tests.product.manual import FILE

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
CONSOLE = re.compile(r"```console\n(.*?)```", re.DOTALL)


def examples():
    """Each section with a console block is a project: blocks that start with a path are its files."""
    for page in PAGES:
        for section in re.split(r"(?m)^(?=## )", page.read_text()):
            if CONSOLE.search(section):
                yield pytest.param(section, id=f"{page.stem}: {section.splitlines()[0].lstrip('# ')}")


@pytest.mark.parametrize("section", list(examples()))
def test_an_example_gives_what_it_shows(site, section):
    for block in re.finditer(r"```.*?```", section, re.DOTALL):
        if file := FILE.match(block[0]):
            site.write(*file.groups())
        elif console := CONSOLE.match(block[0]):
            for command, shown in re.findall(r"(?m)^\$ dwa (.*)\n((?:[^$].*\n)*)", console[1]):
                result = site.command(*shlex.split(command))
                assert result.exit_code == 0, result.output
                assert not shown or result.output == shown


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_references_and_schemas_are_current():
    assert [path for path, text in generated().items() if (ROOT / path).read_text() != text] == [], "run `make docs`"


def test_a_new_projects_schemas_take_the_examples_and_refuse_a_typo(site, tmp_path):
    site.command("init", str(tmp_path / "new"))
    settings = json.loads((tmp_path / "new/.vscode/settings.json").read_text())["yaml.schemas"]
    assert "./.schemas/tests.json" in settings
    for schema, (pattern, _) in settings.items():
        validator = Draft202012Validator(json.loads((tmp_path / "new" / schema).read_text()))
        files = [yaml.safe_load(path.read_text()) for path in (EXAMPLES / "shop/project").glob(pattern[1:])]
        if "tests" in pattern:
            examples = re.findall(r"(?s)```yaml\n(.*?)```", (ROOT / "docs/teams.md").read_text())
            files = [yaml.safe_load(each) for each in examples if "given:" in each]
            assert not validator.is_valid(files[0] | {"expect": {"core.customer": {"city": "Oslo"}}})
        assert files
        for content in files:
            validator.validate(json.loads(json.dumps(content, default=str)))
        assert not validator.is_valid({"nmae": "x"})
