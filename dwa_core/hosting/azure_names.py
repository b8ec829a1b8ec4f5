"""Defines the names that the app shares with its infrastructure: queues, containers and app settings."""

import os
import re

from dwa_core.errors import InvalidCallError
from dwa_core.frozen import frozen

QUEUES = ("events", "arrivals", "loads", "completions", "followups")
CONTAINERS = ("project", "state")
POISON = "-poison"

ENVIRONMENT = "DWA_ENV"
STORAGE = "AzureWebJobsStorage"
"""A connection: a connection string, or the prefix of the settings of its identity form."""
PUBLISHED_STORAGE = "DWA_PUBLISHED_STORAGE"
"""The connection of the published data, if that is in another account."""
RECONCILE_SCHEDULE = "DWA_RECONCILE_SCHEDULE"
DEFAULT_SCHEDULE = "0 */5 * * * *"
BLOB_TRIGGER = "DWA_BLOB_TRIGGER"
"""A container to watch with a blob trigger, where there is no Event Grid."""


def is_configured(connection: str) -> bool:
    return any(os.environ.get(connection + suffix) for suffix in ("", "__accountName", "__blobServiceUri"))


def is_hosted_in_azure() -> bool:
    """Return whether this runs in Azure. Each plan sets one of these settings, and a local host none."""
    return any(os.environ.get(name) for name in ("WEBSITE_SKU", "WEBSITE_SITE_NAME", "WEBSITE_INSTANCE_ID"))


def is_flex_consumption() -> bool:
    return os.environ.get("WEBSITE_SKU") == "FlexConsumption"


def has_sign_in() -> bool:
    """Return whether the platform's sign-in is on, as the Functions host tells it on every plan."""
    return os.environ.get("WEBSITE_AUTH_ENABLED", "").lower() == "true"


@frozen
class Names:
    """This names an environment's queues and containers, so that several can share a storage account."""

    environment: str | None

    def __post_init__(self) -> None:
        if self.environment and not re.fullmatch(r"[a-z0-9]{1,20}", self.environment):
            raise InvalidCallError(
                f'The environment "{self.environment}" cannot be part of a queue\'s name. '
                "Rename it to at most 20 lower-case letters and digits."
            )

    def of(self, name: str) -> str:
        return f"dwa-{self.environment or 'default'}-{name}"
