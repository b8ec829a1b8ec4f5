"""Cloud storage as commands use it: published files, the stored project, and `dwa doctor`."""

import gzip
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from types import SimpleNamespace

import boto3
import pytest
from azure.storage.blob import BlobServiceClient, ContentSettings

from dwa_core.authoring.editing import Editor
from dwa_core.authoring.project_store import ProjectStore
from dwa_core.hosting import azure_account, azure_files
from dwa_core.hosting.interfaces import PIECE_BYTES, ConflictError, FileChangedError
from dwa_core.hosting.storage import files_at
from dwa_core.project.spec.locations import Location
from tests import servers
from tests.harness import model, task


@pytest.fixture(params=["az", "s3"])
def store(request, monkeypatch):
    """Files under a prefix, and a function that writes one."""
    if request.param == "az":
        monkeypatch.setattr(azure_files, "PAGE_SIZE", 2)
        cloud = request.getfixturevalue("cloud")
        yield (
            files_at(Location.parse("az://published/in"), None),
            lambda name, body: cloud.upload(name, body, tells=False),
        )
        return
    with servers.moto() as endpoint:
        monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
        s3 = boto3.Session().client("s3")
        s3.create_bucket(Bucket="lake")
        yield (
            files_at(Location.parse("s3://lake/in/"), None),
            lambda name, body: s3.put_object(Bucket="lake", Key=name, Body=body),
        )


def test_files_are_listed_in_pages_read_in_pieces_on_condition_of_their_etag_and_written(store, tmp_path):
    files, put = store
    names = ["a/1 é%20+.csv", "a/2.csv", "a/3.csv", "a/4.csv", "b.csv"]
    for name in [*(f"in/{name}" for name in names), "in/_temporary/x.csv", "inner.csv"]:
        put(name, b"old")
    listed = {file.path: file for file in files.list()}
    assert (sorted(listed), len(list(files.list("a/")))) == (names, 4)
    assert (files.stat(names[0]), files.stat("a/2")) == (listed[names[0]], None)
    put("in/b.csv", b"n" * 6 * PIECE_BYTES)
    with pytest.raises(FileChangedError):
        list(files.read(listed["b.csv"]))
    sizes = [len(piece) for piece in files.read(files.stat("b.csv"))]
    assert (sum(sizes), max(sizes) <= 4 * PIECE_BYTES) == (6 * PIECE_BYTES, True)
    (rows := tmp_path / "rows").write_bytes(b"extracted")
    files.write("extracts/t/a.parquet", rows)
    assert [b"".join(files.read(file)) for file in files.list("extracts/")] == [b"extracted"]


def test_blobs_come_as_they_are_stored_and_folders_are_no_files(cloud):
    packed = gzip.compress(b"id,v")
    cloud.published.upload_blob("a.gz", packed, content_settings=ContentSettings(content_encoding="gzip"))
    cloud.published.upload_blob("folder", b"", metadata={"hdi_isfolder": "true"})
    files = files_at(Location.parse("az://published"), None)
    assert [b"".join(files.read(file)) for file in files.list()] == [packed]


def test_dwa_run_reads_published_data_in_another_account(cloud, azurite, monkeypatch):
    monkeypatch.setenv("DWA_PUBLISHED_STORAGE", connection := azurite.new_account())
    BlobServiceClient.from_connection_string(connection).create_container("published").upload_blob(
        "t_2026-01-01.csv", "id,v\n1,a"
    )
    assert cloud.site.simple().load().versions() == "a[1,-)"
    assert [container.name for container in cloud.blobs.list_containers()] == ["published"]


def test_the_identity_form_of_a_connection_names_its_endpoints_and_identity(monkeypatch):
    asked = []
    token_source = SimpleNamespace(get_token=None)
    monkeypatch.setattr(azure_account, "credential", lambda *arguments: asked.append(arguments) or token_source)
    for name, value in {"": "", "__accountName": "acme", "__credential": "managedidentity", "__clientId": "c"}.items():
        monkeypatch.setenv(f"AzureWebJobsStorage{name}", value)
    account = azure_account.Account("AzureWebJobsStorage")
    assert (account.blobs.primary_hostname, account.queues.primary_hostname) == (
        "acme.blob.core.windows.net",
        "acme.queue.core.windows.net",
    )
    assert asked == [(True, "c")] * 2


def test_push_and_pull_overwrite_no_unseen_change(cloud, other_site):
    site = cloud.site.simple()
    site.write(".env", "SECRET=1")
    cloud.push()
    assert "not pushed" in other_site.command("pull").output
    assert other_site.command("pull", "--force").exit_code == 0
    assert not (other_site.folder / ".env").exists()
    assert other_site.simple(model={"description": "Theirs."}).command("push").exit_code == 0
    assert "has not seen" in site.simple(model={"description": "Mine."}).command("push").output
    assert site.simple().command("pull").exit_code == 0
    assert "Theirs." in (site.folder / "models/all.yaml").read_text()


def editors(count):
    """Each as on an instance of its own."""
    return [Editor(ProjectStore.of(None), None, lambda sources: None) for _ in range(count)]


def describe(editor, item, text):
    return editor.save("models", item.name, item.revision, item.values | {"description": text})


def test_two_people_who_save_at_the_same_moment_lose_no_edit(cloud, monkeypatch):
    cloud.site.simple().write("models/other.yaml", model("Other", "*V"))
    cloud.push()
    first, second = editors(2)
    thing, other = (first.snapshot().find("models", name) for name in ("Thing", "Other"))
    write = ProjectStore.write

    def overtaken_by(edit):
        def writing(*arguments):
            monkeypatch.setattr(ProjectStore, "write", write)
            edit()
            return write(*arguments)

        monkeypatch.setattr(ProjectStore, "write", writing)

    overtaken_by(lambda: describe(second, other, "Second."))
    with pytest.raises(ConflictError, match="Save again"):
        describe(first, thing, "First.")
    describe(first, thing, "First.")
    with pytest.raises(ConflictError, match="changed by someone else"):
        describe(second, thing, "Stale.")
    assert cloud.site.command("pull").exit_code == 0
    overtaken_by(lambda: second.save("tasks", None, None, task("saved")))
    cloud.site.write("tasks/pushed.yaml", task("pushed"))
    assert "has not seen" in cloud.site.command("push").output
    stored = editors(1)[0].snapshot()
    assert {each.values["description"] for each in stored.items("models")} == {"First.", "Second."}
    assert [each.name for each in stored.items("tasks")] == ["saved"]


def test_every_save_that_is_confirmed_is_stored_however_they_interleave(cloud):
    def add(editor, person):
        for number in range(3):
            while not is_saved(editor, f"{person}_{number}"):
                pass

    def is_saved(editor, name):
        with suppress(ConflictError):
            return editor.save("tasks", None, None, task(name))

    cloud.site.simple()
    cloud.push()
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(add, editors(3), "abc"))
    stored = sorted(each.name for each in editors(1)[0].snapshot().items("tasks"))
    assert stored == [f"{person}_{number}" for person in "abc" for number in range(3)]


def test_push_needs_no_secrets_but_a_project_that_the_app_can_run(cloud):
    site = cloud.site.simple().configure(published="published", environments={"prod": {"published": "az://${LAKE}"}})
    assert "az://published" in site.command("push").output
    assert "dwa-prod-project" in site.command("push", "--env", "prod").output
    assert site.simple(value={"from": "nothing"}).command("push", "--env", "prod").exit_code == 2


def test_a_warehouse_refuses_another_environment(site):
    site.configure(environments={"prod": {}}).simple().load()
    result = site.command("run", "--env", "prod")
    assert (result.exit_code, "belongs to the environment default" in result.output) == (2, True)


def test_doctor_names_the_missing_role_and_no_secret(cloud, monkeypatch):
    assert cloud.site.simple().command("doctor").exit_code == 0
    monkeypatch.setenv(
        "AzureWebJobsStorage", os.environ["AzureWebJobsStorage"].replace(servers.AZURITE_KEY, "d3Jvbmc=")
    )
    result = cloud.site.command("doctor")
    assert (result.exit_code, "d3Jvbmc" in result.output) == (1, False)
    for role in ("Blob Data Reader", "Blob Data Contributor", "Queue Data Contributor"):
        assert role in result.output
