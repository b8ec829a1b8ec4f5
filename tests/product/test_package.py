"""The package as it is installed, and the direction of its imports."""

import os
import re
import subprocess
import sys
from urllib.request import urlopen
from zipfile import ZipFile

import pytest

from tests.harness import ROOT

LAYERS = [
    {"project.spec"},
    {"project"},
    {"intake", "generate", "hosting"},
    {"warehouse"},
    {"ledger", "extract"},
    {"publish"},
    {"erasure"},
    {"followups"},
    {"load"},
    {"deploy", "retention"},
    {"reports", "authoring"},
    {"exports"},
    {"runtime"},
    {"trials"},
    {"console"},
    {"docsite"},
    {"cli"},
]
LEVELS = {name: number for number, names in enumerate(LAYERS) for name in names}


def layer_of(module):
    return max((name for name in LEVELS if f"{module}.".startswith(f"{name}.")), key=len)


def test_imports_point_one_way():
    package = ROOT / "dwa_core"
    imports = [
        (path, layer_of(".".join(path.relative_to(package).parts)), layer_of(imported))
        for path in package.glob("*/**/*.py")
        for imported in re.findall(
            r"(?m)^\s*(?:from|import) dwa_core\.(?!errors|frozen|local_engines|local_sql|wording)([\w.]+)",
            path.read_text(),
        )
    ]
    assert {own for _, own, _ in imports} == set(LEVELS)
    assert [
        f"{path} imports {other}" for path, own, other in imports if own != other and LEVELS[other] >= LEVELS[own]
    ] == []


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_the_installed_package_runs_the_demo_and_the_console_outside_the_checkout(tmp_path, origin):
    def pip(*arguments):
        subprocess.run([sys.executable, "-m", "pip", *arguments, "-q", "--no-deps", "--no-build-isolation"], check=True)

    if origin == "wheel":
        pip("wheel", "--wheel-dir", tmp_path, ROOT)
    pip("install", "--target", tmp_path / "site", next(tmp_path.glob("*.whl"), f"git+{ROOT.as_uri()}"))
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(tmp_path / "site")}, "text": True}
    location = subprocess.check_output([sys.executable, "-c", "import dwa_core; print(dwa_core.__file__)"], **options)
    assert location.startswith(str(tmp_path))
    assert "repaired itself" in subprocess.check_output([tmp_path / "site/bin/dwa", "demo"], **options)

    for command in (["docs", "--project", "dwa-demo", "--out", "pages"], ["init", "new"]):
        subprocess.run([tmp_path / "site/bin/dwa", *command], check=True, **options)
    assert (tmp_path / "pages/index.html").is_file()
    assert (tmp_path / "new/.github/workflows/dwa.yml").is_file()

    serve = [tmp_path / "site/bin/dwa", "serve", "--project", "dwa-demo", "--port", "0"]
    with subprocess.Popen(serve, stdout=subprocess.PIPE, **options) as server:
        try:
            address = next(found[0] for line in server.stdout if (found := re.search(r"http://[\w.:]+", line)))
            page = urlopen(address, timeout=30).read().decode()
            script = re.search(r'src="([^"]+operations.js[^"]*)"', page)[1]
            assert b"import" in urlopen(address + script, timeout=30).read()
        finally:
            server.kill()


def test_the_zip_for_azure_holds_only_the_app_and_imports(tmp_path):
    subprocess.run(["make", "--silent", "zip"], cwd=ROOT, check=True)
    with ZipFile(ROOT / "dist/dwa-function-app.zip") as archive:
        archive.extractall(tmp_path)
    assert sorted(os.listdir(tmp_path)) == ["dwa_core", "function_app.py", "host.json", "requirements.txt"]
    script = "import function_app, dwa_core; print(dwa_core.__file__, len(function_app.app.get_functions()))"
    location, functions = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True).split()
    assert (location.startswith(str(tmp_path)), int(functions) > 5) == (True, True)
