"""Chooses how to sign in to Snowflake: as a person, by a key, as a GitHub job, or as the app's managed identity."""

import os
from pathlib import Path
from typing import Any

from cryptography.hazmat.primitives.serialization import load_pem_private_key

from dwa_core.errors import InvalidCallError, TransientError
from dwa_core.project.spec.engines import SnowflakeTarget
from dwa_core.project.spec.locations import local_path

_NO_WAY_IN = (
    "Outside an Azure app there is no managed identity to sign in to Snowflake with. On the target, set connection: to "
    "a name in your ~/.snowflake/connections.toml, or authenticator: externalbrowser with your user, or "
    "privateKeyFile. On an Azure virtual machine, set authenticator: workload_identity."
)
_NO_BROWSER = (
    "An app has no browser to sign in to Snowflake with. Remove authenticator from the target, "
    "and let people sign in by connection:, which the app ignores."
)


def sign_in(target: SnowflakeTarget, project_folder: Path) -> dict[str, Any]:
    """Return the connector's options. Raise rather than ask a laptop for a managed identity, which only times out."""
    if os.environ.get("DWA_SIGN_IN") == "github":
        # Snowflake finds the user by the token's subject.
        return {"authenticator": "WORKLOAD_IDENTITY", "workload_identity_provider": "OIDC", "token": _github_token()}
    # Function apps, web apps and container apps have these.
    is_app = "IDENTITY_ENDPOINT" in os.environ and "IDENTITY_HEADER" in os.environ
    if target.connection and not is_app:
        return {"connection_name": target.connection, "client_store_temporary_credential": True}
    user = {"user": target.user}
    if target.authenticator == "externalbrowser":
        if is_app:
            raise InvalidCallError(_NO_BROWSER)
        return user | {"authenticator": "EXTERNALBROWSER", "client_store_temporary_credential": True}
    if target.private_key or target.private_key_file:
        return user | {"authenticator": "SNOWFLAKE_JWT", "private_key": _private_key(target, project_folder)}
    if is_app or target.authenticator == "workload_identity":
        return user | {"authenticator": "WORKLOAD_IDENTITY", "workload_identity_provider": "AZURE"}
    raise InvalidCallError(_NO_WAY_IN)


def is_person(options: dict[str, Any]) -> bool:
    """Return whether signing in with these options may open a browser."""
    return "client_store_temporary_credential" in options


def _github_token() -> str:
    """Return a token that names this job of GitHub Actions. It lasts for minutes, so each connection asks anew."""
    import requests

    url, proof = (os.environ.get(f"ACTIONS_ID_TOKEN_REQUEST_{name}") for name in ("URL", "TOKEN"))
    if not url or not proof:
        raise InvalidCallError("DWA_SIGN_IN is github, but this job may have no token. Give it id-token: write.")
    try:
        headers = {"Authorization": f"Bearer {proof}"}
        response = requests.get(url, {"audience": "snowflakecomputing.com"}, headers=headers, timeout=30)
        response.raise_for_status()
        return str(response.json()["value"])
    except (requests.RequestException, KeyError) as error:
        raise TransientError(f"GitHub gave no token for Snowflake ({type(error).__name__}). Run it again.") from None


def _private_key(target: SnowflakeTarget, project_folder: Path) -> object:
    path = local_path(project_folder, target.private_key_file or "")
    passphrase = target.private_key_passphrase
    try:
        pem = target.private_key.encode() if target.private_key else path.read_bytes()
        return load_pem_private_key(pem, passphrase.encode() if passphrase else None)
    except (OSError, TypeError, ValueError):
        raise InvalidCallError(
            "The private key cannot be read. Give it as PEM, with its privateKeyPassphrase."
        ) from None
