"""Lists, reads and writes published files in S3. boto3 finds credentials and the endpoint as usual."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import boto3
from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError

from dwa_core.errors import DwaError, TransientError
from dwa_core.hosting.interfaces import PIECE_BYTES, FileChangedError, FileDeniedError, StoredFile
from dwa_core.project.spec.locations import Location
from dwa_core.project.spec.paths import is_listed

PAGE_SIZE = 1_000


class S3Files:
    def __init__(self, location: Location) -> None:
        self._bucket, self._root = location.container, location.prefix
        with self._classified():
            self._client = boto3.Session().client("s3")

    def list(self, prefix: str = "") -> Iterator[StoredFile]:
        with self._classified():
            pages = self._client.get_paginator("list_objects_v2").paginate(
                Bucket=self._bucket, Prefix=self._root + prefix, PaginationConfig={"PageSize": PAGE_SIZE}
            )
            for entry in (entry for page in pages for entry in page.get("Contents", [])):
                path = entry["Key"].removeprefix(self._root)
                if path and is_listed(path) and not path.endswith("/"):
                    yield _described(path, entry["LastModified"], entry["ETag"], entry["Size"])

    def stat(self, path: str) -> StoredFile | None:
        """Describe one file. It is the first that is listed, as a key sorts before all others that start with it."""
        return file if (file := next(self.list(path), None)) and file.path == path else None

    def read(self, file: StoredFile, start: int = 0) -> Iterator[bytes]:
        part: dict[str, Any] = {"Range": f"bytes={start}-"} if start else {}
        with self._classified():
            try:
                found = self._client.get_object(
                    Bucket=self._bucket, Key=self._root + file.path, IfMatch=file.etag.partition(" ")[0], **part
                )
            except ClientError as error:
                code = error.response["Error"]["Code"]
                if code in ("NoSuchKey", "PreconditionFailed"):
                    raise FileChangedError(file.path) from None
                if code == "InvalidObjectState":
                    raise FileDeniedError("it is archived. Upload it again.") from None
                raise
            with found["Body"]:
                yield from found["Body"].iter_chunks(PIECE_BYTES)

    def write(self, path: str, local: Path) -> None:
        with self._classified("s3:PutObject"), local.open("rb") as content:
            self._client.upload_fileobj(content, self._bucket, self._root + path)

    @contextmanager
    def _classified(self, actions: str = "s3:ListBucket and s3:GetObject") -> Iterator[None]:
        place = f'the bucket "{self._bucket}"'
        try:
            yield
        except NoCredentialsError:
            raise DwaError(f"Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or a profile, to read {place}.") from None
        except BotoCoreError as error:
            raise TransientError(f"S3 did not answer for {place} ({type(error).__name__}).") from None
        except ClientError as error:
            code, status = error.response["Error"]["Code"], error.response["ResponseMetadata"]["HTTPStatusCode"]
            if status >= 500 or code == "RequestTimeout":
                raise TransientError(f"S3 did not answer for {place} ({code}).") from None
            fix = f"Allow {actions} on it." if status == 403 else "Check its name and region."
            raise DwaError(f"S3 refused a request on {place} ({code}). {fix}") from None


def _described(path: str, modified: datetime, etag: str, size: int) -> StoredFile:
    moment = modified.astimezone(UTC).replace(tzinfo=None)
    # S3's ETag follows the bytes, so without the time a return to earlier bytes would seem to be known.
    return StoredFile(path, moment, f"{etag} {moment:%Y%m%d%H%M%S}", size)
