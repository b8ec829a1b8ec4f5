"""Parses Event Grid's blob events, in its own schema or as CloudEvents, from plain or base64 text."""

import base64
import json
from typing import Any
from urllib.parse import unquote, urlsplit

from dwa_core.frozen import frozen

_SUBJECT_START = "/blobServices/default/containers/"
_UNFINISHED = ("CreateFile", "SftpCreate")


@frozen
class BlobEvent:
    container: str
    names: tuple[str, ...]
    """The spellings that the name may have, as events do not say whether it is percent-encoded."""
    is_folder: bool = False


def parse_events(body: str) -> list[BlobEvent]:
    """Return the events that tell of finished files. It raises ValueError if the text is no event."""
    try:
        text = body if body.lstrip().startswith(("{", "[")) else base64.b64decode(body.strip(), validate=True)
        events = json.loads(text)
        found = [_finished(event) for event in (events if isinstance(events, list) else [events])]
    except (AttributeError, LookupError, TypeError, RecursionError):
        raise ValueError("not a blob event") from None
    return [event for event in found if event]


def _finished(event: dict[str, Any]) -> BlobEvent | None:
    kind = (event.get("eventType") or event["type"]).rpartition(".")[2]
    data = event.get("data") or {}
    if kind in ("BlobRenamed", "DirectoryRenamed") and "destinationUrl" in data:
        container, _, name = urlsplit(data["destinationUrl"], allow_fragments=False).path[1:].partition("/")
    elif kind in ("BlobCreated", "BlobRenamed", "DirectoryRenamed") and data.get("api") not in _UNFINISHED:
        container, name = event["subject"].removeprefix(_SUBJECT_START).split("/blobs/", 1)
    else:
        return None
    return BlobEvent(container, tuple(dict.fromkeys([name, unquote(name)])), kind == "DirectoryRenamed")
