"""What `dwa init` gives a Git repository. The workflow's own steps are run; `infra/validate` has actionlint read it."""

import json
import os
import re
import shutil
import subprocess
import sys
from types import SimpleNamespace

import pytest
import yaml
from click.testing import CliRunner

from dwa_core import __version__
from dwa_core.authoring.editing import Editor
from dwa_core.authoring.project_store import ProjectStore
from dwa_core.cli.main import dwa
from dwa_core.cli.repository import WORKFLOW
from tests.harness import ROOT, Site
from tests.servers import answering


def git(folder, *arguments):
    person = ["-c", "user.name=A", "-c", "user.email=a@example.com", "-c", "commit.gpgsign=false"]
    return subprocess.check_output(["git", *person, *arguments], cwd=folder, text=True)


def commit(folder):
    git(folder, "add", "--all")
    git(folder, "commit", "--quiet", "--message", "Change")


def init(folder):
    result = CliRunner().invoke(dwa, ["init", str(folder)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


@pytest.fixture
def started(tmp_path):
    """A new project in a repository, with its examples uncommented."""
    init(folder := tmp_path / "repository")
    git(folder, "init", "--quiet")
    for path in folder.glob("*/example.yaml"):
        path.write_text(re.sub(r"(?m)^# ", "", path.read_text()))
    return Site(folder)


def run_job(site, name, tmp_path, **environment):
    """Run a job's commands as GitHub would, with stand-ins for pip and gh. Return each one's exit status."""
    workflow, programs = yaml.safe_load((site.folder / WORKFLOW).read_text()), tmp_path / "programs"
    programs.mkdir(exist_ok=True)
    scripts = {"dwa": f'exec "{sys.executable}" -m dwa_core "$@"', "pip": "", "gh": 'cp "${@: -1}" "$RUNNER_TEMP/sent"'}
    for program, script in scripts.items():
        (programs / program).write_text(f"#!/usr/bin/env bash\n{script}\n")
        (programs / program).chmod(0o755)
    own = {"PATH": f"{programs}:{os.environ['PATH']}", "PYTHONPATH": str(ROOT), "RUNNER_TEMP": str(tmp_path)}
    own |= {"GITHUB_STEP_SUMMARY": str(tmp_path / "summary"), "DWA_PACKAGE": "dwa-core"}
    own = os.environ | workflow["env"] | own | environment
    return {
        step["name"]: subprocess.run(
            ["bash", "-eo", "pipefail", "-c", step["run"]], cwd=site.folder, env=own
        ).returncode
        for step in workflow["jobs"][name]["steps"]
        if "run" in step
    }


def test_a_new_project_passes_its_first_test_which_notices_a_changed_model(started, tmp_path):
    assert run_job(started, "test", tmp_path) == {"Install DWA": 0, "Validate": 0, "Test": 0}
    mapping = started.folder / "mappings/example.yaml"
    mapping.write_text(mapping.read_text() + "where: city <> 'Rome'\n")
    result = started.command("test")
    assert (result.exit_code, "a_move_opens_a_version" in result.output) == (1, True)


def test_the_plan_is_sent_as_a_comment_even_when_it_fails_for_a_rebuild(started, tmp_path):
    started.configure(environments={"prod": {}}).deliver(1, "1,Ada,Oslo", header="id,name,city", name="customers")
    assert started.command("run", "--env", "prod").exit_code == 0
    mapping = started.folder / "mappings/example.yaml"
    mapping.write_text(mapping.read_text() + "where: city <> 'Oslo'\n")
    assert run_job(started, "plan", tmp_path) == {"Install DWA": 0, "Plan": 1, "Comment": 0}
    assert "rebuild" in (tmp_path / "sent").read_text() == (tmp_path / "summary").read_text()


def test_each_merge_is_pushed_from_a_fresh_checkout_but_not_over_an_edit_in_the_console(cloud, started, tmp_path):
    def merged(description, *options):
        started.write("models/other.yaml", {"name": "B", "description": description, "attributes": [key]})
        commit(started.folder)
        shutil.rmtree(started.folder / ".dwa", ignore_errors=True)
        status = started.command("push", "--env", "prod", *options).exit_code
        return status, editor.snapshot().find("models", "B").values["description"]

    key, editor = {"name": "Id", "businessKey": True}, Editor(ProjectStore.of("prod"), "prod", lambda sources: None)
    started.configure(environments={"prod": {"published": "az://published"}})
    assert [merged("First."), merged("Second.")] == [(0, "First."), (0, "Second.")]
    git(started.folder, "checkout", "--quiet", "HEAD~")
    shutil.rmtree(started.folder / ".dwa")
    assert "has not seen" in started.command("push", "--env", "prod").output
    git(started.folder, "checkout", "--quiet", "-")

    item = editor.snapshot().find("models", "B")
    editor.save("models", "B", item.revision, item.values | {"description": "From the console."})
    assert merged("Third.") == (1, "From the console.")
    assert started.command("pull", "--env", "prod").exit_code == 0
    assert "From the console." in git(started.folder, "diff")
    git(started.folder, "checkout", "--quiet", "--", ".")
    shutil.rmtree(started.folder / ".dwa")
    assert run_job(started, "push", tmp_path, FORCE="--force") == {"Install DWA": 0, "Push": 0}
    assert merged("Fourth.") == (0, "Fourth.")

    item = editor.snapshot().find("models", "B")
    editor.save("models", "B", item.revision, item.values | {"description": "Third."})
    assert merged("Fifth.") == (1, "Third."), "an edit that undoes a commit is an edit too"
    assert [merged("Third."), merged("Sixth.")] == [(0, "Third."), (0, "Sixth.")]


def test_no_data_or_key_is_committed_even_where_there_was_a_gitignore(tmp_path):
    (tmp_path / ".gitignore").write_text("*.log\n.env")
    git(tmp_path, "init", "--quiet")
    init(tmp_path)
    site = Site(tmp_path).simple().deliver(1, "1,a").load()
    for name in ("a.log", ".env", "snowflake.p8", "backup.dump"):
        site.write(name, "x")
    commit(tmp_path)
    assert {each.partition("/")[0] for each in git(tmp_path, "ls-files").split()} == {
        *(".github", ".gitignore", ".schemas", ".vscode", "dwa.yaml"),
        *("mappings", "marts", "models", "sources", "tests"),
    }
    assert (tmp_path / ".gitignore").read_text().count(".env") == 1
    assert f"only as {tmp_path / WORKFLOW}" in init(tmp_path / "inner")


@pytest.mark.parametrize(
    ("origin", "package"),
    [
        (None, f"dwa-core[postgres]=={__version__}"),
        ({"url": "file:///home/a/dwa", "dir_info": {}}, ""),
        (
            {"url": "https://a:token@example.com/b/dwa.git", "vcs_info": {"commit_id": "c0ffee"}},
            "dwa-core[postgres] @ git+https://example.com/b/dwa.git@c0ffee",
        ),
    ],
)
def test_the_workflow_installs_dwa_from_where_this_one_came(tmp_path, monkeypatch, origin, package):
    extras = SimpleNamespace(get_all=lambda _: ["monitor", "postgres"])
    installed = SimpleNamespace(metadata=extras, read_text=lambda _: origin and json.dumps(origin))
    monkeypatch.setattr("importlib.metadata.distribution", lambda _: installed)
    init(tmp_path)
    text = (tmp_path / WORKFLOW).read_text()
    assert yaml.safe_load(text)["env"]["DWA_PACKAGE"] == f"${{{{ vars.DWA_PACKAGE || '{package}' }}}}"
    assert "secrets." not in text


@pytest.mark.engines("snowflake")
def test_a_github_job_signs_in_to_snowflake_with_its_own_token(site, engines, monkeypatch):
    from snowflake.connector.connection import DEFAULT_CONFIGURATION

    def token(request):
        return 200, {}, {"value": f"{request.headers['Authorization']} {request.path}"}

    monkeypatch.setenv("DWA_SIGN_IN", "github")
    monkeypatch.delenv("ACTIONS_ID_TOKEN_REQUEST_URL", raising=False)
    assert "id-token: write" in site.command("query", "SELECT 1").output
    with answering(token) as server:
        monkeypatch.setenv("ACTIONS_ID_TOKEN_REQUEST_URL", f"{server.url}/?job=1")
        monkeypatch.setenv("ACTIONS_ID_TOKEN_REQUEST_TOKEN", "proof")
        assert site.command("query", "SELECT 1").exit_code == 0
    options = engines["snowflake"].connections[-1]
    assert options.keys() <= DEFAULT_CONFIGURATION.keys()
    assert options["workload_identity_provider"] == "OIDC"
    assert options["token"] == "Bearer proof /?job=1&audience=snowflakecomputing.com"
