"""The app, Terraform, Bicep and the sample settings agree. `infra/validate` checks that the templates are valid."""

import json
import re
import tomllib
from itertools import chain

import pytest
import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from dwa_core.console.access import EDITOR_ROLE, READER_ROLE
from dwa_core.hosting import azure_names
from dwa_core.project.reading import read_project
from dwa_core.project.spec.engines import TARGETS
from dwa_core.project.spec.extract import EXTRACTS
from dwa_core.runtime.telemetry import UNTRACED_LIBRARIES, logger
from tests.harness import ROOT
from tests.product.templates import BICEP, bicep_settings, entries, shared, source

# Containers that only the platform uses.
PLATFORM_CONTAINERS = {"dwa-prod-package", "azure-webjobs-hosts", "azure-webjobs-secrets"}
LIBRARY_SETTINGS = {
    "APPLICATIONINSIGHTS_AUTHENTICATION_STRING",
    "APPLICATIONINSIGHTS_CONNECTION_STRING",
    "AZURE_CLIENT_ID",
    "MANAGED_IDENTITY_CLIENT_ID",
    "OTEL_PYTHON_DISABLED_INSTRUMENTATIONS",
    "PYTHON_APPLICATIONINSIGHTS_ENABLE_TELEMETRY",
    "PYTHON_APPLICATIONINSIGHTS_LOGGER_NAME",
}
NAMES = azure_names.Names("prod")


TERRAFORM = source("terraform/*.tf")
MAIN_BICEP = source("bicep/main.bicep")


def camel_case(name):
    return re.sub(r"_(\w)", lambda match: match[1].upper(), name)


def terraform_defaults():
    variables = re.findall(r'^variable "(\w+)" \{\n(.*?)^\}', TERRAFORM, flags=re.MULTILINE | re.DOTALL)
    return {name: "".join(re.findall(r"default = (.*)", body)).strip('"') for name, body in variables}


def bicep_defaults():
    parameters = re.findall(r"^param (\w+) \w+(?: = (.*))?$", MAIN_BICEP, flags=re.MULTILINE)
    return {name: default.strip("'") for name, default in parameters}


def terraform_settings():
    settings = entries(TERRAFORM, "own_settings")
    # Two quirks of the provider: it needs this setting blanked, and takes the other as an argument.
    assert settings.pop(azure_names.STORAGE) == '""'
    (connection,) = re.findall(r"application_insights_connection_string = (.*)", TERRAFORM)
    return {**settings, "APPLICATIONINSIGHTS_CONNECTION_STRING": connection}, entries(TERRAFORM, "lake_settings")


def grants(holder):
    return {(g["role"], g["name"] or g["scope"]) for g in shared("roles")["grants"] if g["holder"] == holder}


@pytest.mark.parametrize("name", ["storage", "roles", "alerts", "workbook", "extracts"])
def test_both_templates_load_each_shared_definition(name):
    assert f'jsondecode(file("${{path.module}}/../shared/{name}.json"))' in TERRAFORM
    assert f"loadJsonContent('../shared/{name}.json')" in BICEP


def test_the_queues_are_those_of_the_app():
    expected = [NAMES.of(queue) + suffix for queue in azure_names.QUEUES for suffix in ("", azure_names.POISON)]
    assert sorted(shared("storage")["queues"]) == sorted(expected)


def test_the_containers_are_those_of_the_app_and_the_platform():
    expected = {NAMES.of(container) for container in azure_names.CONTAINERS} | PLATFORM_CONTAINERS
    assert sorted(shared("storage")["containers"]) == sorted(expected)


@pytest.mark.parametrize(
    ("terraform", "bicep"),
    [
        ('prefix = "dwa-${var.environment_name}"', "var prefix = 'dwa-${environmentName}'"),
        ('queue_name = "${local.prefix}-events"', "queueName: '${prefix}-events'"),
        ('metric_name = "DeliveryAttemptFailCount"', "metricName: 'DeliveryAttemptFailCount'"),
        ('endpoint}${local.prefix}-package"', "blob}${prefix}-package'"),
        ('containers/${var.published_container}/blobs/"', "containers/${publishedContainer}/blobs/'"),
        ("queue_message_time_to_live_in_seconds = -1", "queueMessageTimeToLiveInSeconds: -1"),
        ('runtime_version = "3.12"', "version: '3.12'"),
        ("instance_memory_in_mb = 2048", "instanceMemoryMB: 2048"),
        ("https_only = true", "httpsOnly: true"),
        ("http_concurrency = 16", "perInstanceConcurrency: 16"),
        ("auth_enabled = true", "platform: { enabled: true }"),
        ('unauthenticated_action = "AllowAnonymous"', "unauthenticatedClientAction: 'AllowAnonymous'"),
        ("compact([var.console_client_id])", "clientId: consoleClientId"),
        ("app.tenant_id}/v2.0", "${tenant().tenantId}/v2.0"),
        ("shared_access_key_enabled = false", "allowSharedKeyAccess: false"),
        ("allow_nested_items_to_be_public = false", "allowBlobPublicAccess: false"),
        ("rbac_authorization_enabled = true", "enableRbacAuthorization: true"),
        ("local_authentication_enabled = false", "disableLocalAuth: true"),
        ("local_authentication_disabled = true", "DisableLocalAuth: true"),
        ("azuread_authentication_only = true", "azureADOnlyAuthentication: true"),
        ('sku_name = "GP_S_Gen5_${var.sql_maximum_vcores}"', "'GP_S_Gen5', tier: 'GeneralPurpose'"),
        ("auto_pause_delay_in_minutes = 15", "autoPauseDelay: 15"),
        ('end_ip_address = "0.0.0.0"', "endIpAddress: '0.0.0.0'"),
        ("coalesce(var.sql_admin_group_id, azurerm_user_", "empty(adminGroupId) ? appPrincipalId : adminGroupId"),
        ('condition = replace(local.extracts.condition, "FOLDER"', "condition: replace(shared.condition, 'FOLDER'"),
    ],
)
def test_both_templates_set(terraform, bicep):
    assert terraform in TERRAFORM
    assert bicep in BICEP


@pytest.mark.parametrize("template", [TERRAFORM, BICEP], ids=["terraform", "bicep"])
def test_created_and_renamed_files_raise_events(template):
    events = re.findall(r"Microsoft\.Storage\.((?:Blob|Directory)\w+)", template)
    assert events == ["BlobCreated", "BlobRenamed", "DirectoryRenamed"]


@pytest.mark.parametrize("settings", [terraform_settings, bicep_settings])
def test_the_settings_are_those_that_the_app_and_its_libraries_read(settings):
    own, lake = settings()
    storage, published = azure_names.STORAGE, azure_names.PUBLISHED_STORAGE
    assert own.keys() - LIBRARY_SETTINGS == {
        azure_names.ENVIRONMENT,
        azure_names.RECONCILE_SCHEDULE,
        *(f"{storage}__{part}" for part in ("accountName", "credential", "clientId")),
    }
    assert own.keys() >= LIBRARY_SETTINGS
    assert lake.keys() == {f"{published}__{part}" for part in ("blobServiceUri", "credential", "clientId")}
    assert own[f"{storage}__credential"][1:-1] == lake[f"{published}__credential"][1:-1] == "managedidentity"


def test_the_sample_settings_differ_only_in_what_is_local():
    sample = json.loads((ROOT / "local.settings.sample.json").read_text(encoding="utf-8"))["Values"]
    connections = {name.partition("__")[0] for name in bicep_settings()[0].keys() - LIBRARY_SETTINGS}
    assert sample.keys() == connections | {azure_names.BLOB_TRIGGER, "FUNCTIONS_WORKER_RUNTIME"}
    assert sample[azure_names.BLOB_TRIGGER] == bicep_defaults()["publishedContainer"]
    assert sample[azure_names.RECONCILE_SCHEDULE] == bicep_defaults()["reconcileSchedule"]
    assert sample[azure_names.RECONCILE_SCHEDULE] == azure_names.DEFAULT_SCHEDULE


def test_both_templates_have_the_same_parameters_and_defaults():
    assert {camel_case(name): default for name, default in terraform_defaults().items()} == bicep_defaults()


def test_both_templates_have_the_same_outputs():
    outputs = re.findall(r"^output (\w+)", MAIN_BICEP, flags=re.MULTILINE)
    assert re.findall(r'^output "(\w+)"', TERRAFORM, flags=re.MULTILINE) == outputs
    assert f"{azure_names.STORAGE}__accountName" in outputs


def test_both_templates_can_assign_every_grant():
    roles = shared("roles")
    holders, scopes, names = ({grant[key] for grant in roles["grants"]} for key in ("holder", "scope", "role"))
    assert entries(TERRAFORM, "holders").keys() == entries(BICEP, "holders").keys() == holders
    # Bicep would skip a grant whose scope has no loop, without a word.
    assert entries(TERRAFORM, "scopes").keys() == set(re.findall(r"item\.scope == '(\w+)'", BICEP)) == scopes
    assert roles["ids"].keys() == names


def test_a_grant_names_a_container_that_exists():
    storage = shared("storage")
    for grant in shared("roles")["grants"]:
        assert grant["name"] in storage.get(grant["scope"] + "s", [""]), grant


@pytest.mark.parametrize("holder", ["app", "deployer"])
def test_the_app_and_whoever_runs_the_doctor_may_write_the_queues_and_containers(holder):
    needed = {("Storage Blob Data Contributor", NAMES.of(container)) for container in azure_names.CONTAINERS}
    assert grants(holder) >= needed | {("Storage Queue Data Contributor", "account")}


def test_the_topic_may_only_send_messages_and_has_that_role_on_the_account_before_it_subscribes():
    assert grants("topic") == {("Storage Queue Data Message Sender", "account")}
    assert not re.search("(?i)dead_?letter", TERRAFORM + BICEP)
    assert "depends_on = [time_sleep.roles" in source("terraform/events.tf")
    assert re.search(r'(?s)"time_sleep" "roles" \{.*in azurerm_role_assignment\.all', TERRAFORM)


@pytest.mark.parametrize("settings", [terraform_settings, bicep_settings])
def test_only_dwas_own_logs_and_spans_are_exported(settings):
    own = {name: value[1:-1] for name, value in settings()[0].items()}
    assert own["PYTHON_APPLICATIONINSIGHTS_LOGGER_NAME"] == logger.name
    assert own["OTEL_PYTHON_DISABLED_INSTRUMENTATIONS"] == ",".join(UNTRACED_LIBRARIES)


def test_the_apps_package_has_the_driver_of_every_engine():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    wanted = chain(
        project["dependencies"], *(project["optional-dependencies"].get(name, ()) for name in (*TARGETS, "extract"))
    )
    pinned = re.findall(r"(?m)^([\w-]+)==", (ROOT / "requirements.txt").read_text(encoding="utf-8"))
    assert {canonicalize_name(Requirement(each).name) for each in wanted} - set(pinned) == set()


def test_the_target_on_the_setup_page_is_the_database_that_the_templates_make(site, monkeypatch):
    settings = entries(TERRAFORM, "sql_settings")
    assert settings.keys() == entries(BICEP, "sqlSettings").keys()
    assert all(f"output {name} " in BICEP for name in settings)
    assert not re.search(r"(?i)administrator_?login|random_password", TERRAFORM + BICEP)
    page = (ROOT / "docs" / "azure-setup.md").read_text(encoding="utf-8")
    site.write("dwa.yaml", re.search(r"```yaml\n(environments:[^`]*sqlserver[^`]*)```", page)[1])
    for name in settings:
        monkeypatch.setenv(name, name.lower())
    target = read_project(site.folder, "prod").settings.target
    assert (target.host, target.database, target.user) == ("dwa_sql_host", "dwa_sql_database", None)


def test_the_app_may_write_only_where_extractions_land_and_delete_nothing():
    role = shared("extracts")
    assert [each.partition("/blobs/")[2] for each in role["dataActions"]] == ["write", "add/action"]
    assert re.findall(r"!\(ActionMatches\{'(.*?)'", role["condition"]) == role["dataActions"]
    assert role["condition"].endswith("blobs:path] StringStartsWith 'FOLDER/'))")
    assert bicep_defaults()["extractsFolder"] == EXTRACTS


def test_other_published_data_is_read_only_to_all_but_the_deployer():
    reaching = {
        (holder, role, scope)
        for holder in ("app", "site", "topic")
        for role, scope in grants(holder)
        if "Blob" in role and scope in ("account", "published", "lake")
    }
    assert reaching == {("app", "Storage Blob Data Reader", scope) for scope in ("account", "lake")}


def test_the_sign_in_has_the_roles_that_the_console_knows():
    assert [role["value"] for role in shared("console-roles")] == [READER_ROLE, EDITOR_ROLE]


def test_azd_finds_the_template_and_the_app():
    project = yaml.safe_load((ROOT / "azure.yaml").read_text(encoding="utf-8"))
    (service,) = project["services"]
    assert f"'azd-service-name': '{service}'" in BICEP
    parameters = json.loads((ROOT / project["infra"]["path"] / "main.parameters.json").read_text(encoding="utf-8"))
    assert parameters["parameters"].keys() <= bicep_defaults().keys()


def test_the_setup_page_names_every_parameter_and_role():
    page = (ROOT / "docs" / "azure-setup.md").read_text(encoding="utf-8")
    assert [name for name in terraform_defaults() if f"`{name}`" not in page] == []
    assert [role for role in shared("roles")["ids"] if role not in page] == []
