"""Posts JSON. A webhook's URL is often its secret, so no error repeats it."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from dwa_core.errors import DwaError
from dwa_core.warehouse.interfaces import TimedOutError

_ANSWER_BYTES = 64_000


def post_json(url: str, body: Any, timeout: timedelta, headers: Mapping[str, str] | None = None) -> tuple[int, str]:
    """Post a body as JSON, and return the status and the start of the answer.

    A redirect is not followed, as it would take the headers along.
    """
    import requests
    from urllib3.exceptions import HTTPError

    try:
        with requests.post(
            url, json=body, headers=headers, timeout=timeout.total_seconds(), allow_redirects=False, stream=True
        ) as response:
            return response.status_code, response.raw.read1(_ANSWER_BYTES, decode_content=True).decode(errors="replace")
    except requests.Timeout:
        raise TimedOutError(timeout) from None
    except (requests.RequestException, HTTPError, ValueError) as error:
        raise DwaError(f"the webhook could not be called ({type(error).__name__}). Check its URL and headers") from None
