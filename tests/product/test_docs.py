"""The manual's examples run, and its links lead somewhere."""

import json
import re
from typing import get_args

import pytest
import yaml
from jsonschema import Draft202012Validator

from docs.generate import generated
from dwa_core.cli.starter import EXAMPLES
from dwa_core.project.spec.formats import FileType
from tests.harness import ROOT
from tests.product.manual import play

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def examples():
    """Yield each section that has a console block, or the whole page if it says that it runs from top to bottom."""
    for page in PAGES:
        text = page.read_text()
        for section in [text] if "from top to bottom" in text else re.split(r"(?m)^(?=## )", text):
            if "```console" in section:
                yield pytest.param(section, id=f"{page.stem}: {section.splitlines()[0].lstrip('# ')}")


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", re.sub(r"(?ms)^```.*?^```", "", page.read_text()))
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("section", list(examples()))
def test_an_example_gives_what_it_shows(site, section, monkeypatch):
    monkeypatch.chdir(site.folder)
    play(section)


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


def test_the_architecture_page_names_files_that_exist_and_its_test_passes(site):
    page = (ROOT / "docs/architecture.md").read_text()
    files = [f"/{path.relative_to(ROOT)}" for folder in ("dwa_core", "tests") for path in (ROOT / folder).rglob("*.*")]
    named = re.findall(r"`(?!function_app)([\w/]+\.(?:py|js|sql\.j2))`", page)
    assert [name for name in named if not any(file.endswith(f"/{name}") for file in files)] == []
    example = {"pytest": pytest}
    exec(re.search(r"(?s)```python\n(.*?)```", page)[1], example)
    example["test_a_late_file_takes_its_place"](site)


def test_the_console_offers_every_file_format():
    script = (ROOT / "dwa_core/console/static/js/sources/settings.js").read_text()
    assert json.loads(re.search(r"const TYPES = (.*);", script)[1]) == list(get_args(FileType))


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
