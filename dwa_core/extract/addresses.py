"""Parses the URL of a database. Any part of it may be a secret, so no message repeats it."""

import re
import socket
from dataclasses import field
from pathlib import Path
from urllib.parse import parse_qsl, quote, unquote, urlsplit

from dwa_core.errors import DwaError, TransientError
from dwa_core.frozen import frozen
from dwa_core.project.spec.locations import local_path
from dwa_core.project.spec.variables import expanded

_SCHEMES = {
    **dict.fromkeys(("postgresql", "postgres"), "postgresql"),
    **dict.fromkeys(("mysql", "mariadb"), "mysql"),
    **dict.fromkeys(("sqlserver", "mssql"), "mssql"),
    **{name: name for name in ("sqlite", "oracle", "redshift", "trino", "clickhouse", "bigquery")},
}
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_CONNECT_SECONDS = 15
_MALFORMED = (
    "the URL is not valid. Write it like postgresql://user:password@host:5432/database, "
    "with any of @ : / ? # % in the password percent-encoded."
)


class UnreachableError(TransientError):
    """The database does not answer, or has gone away."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"the database cannot be reached: {reason}. Check that it is up, and the URL's host and port.")


@frozen
class Address:
    """An address is a checked URL, with the kind of database that it names."""

    scheme: str
    url: str = field(repr=False)
    """The URL in the form that the driver takes."""

    @classmethod
    def parse(cls, url: str, home: Path) -> "Address":
        """Return the address of a URL, with its variables filled in. A SQLite file's path counts from `home`."""
        try:
            url = expanded(url)
        except DwaError as error:
            raise DwaError(f"{error}.") from None
        if not (match := re.fullmatch(r"([A-Za-z]+)(\+\w+)?://(.+)", url.strip())):
            raise DwaError(_MALFORMED)
        if not (scheme := _SCHEMES.get(match[1].lower())):
            raise DwaError(f"the URL names no known database. Start it with one of {', '.join(_SCHEMES)}.")
        if scheme == "sqlite":
            # The driver would create a missing file, and then report a missing table.
            if not (path := local_path(home, unquote(match[3]))).is_file():
                raise DwaError("there is no such SQLite file. Write sqlite://below/the/project or sqlite:///full/path.")
            return cls(scheme, f"sqlite://{quote(path.resolve().as_posix())}")
        # Only for Trino does what follows a + mean something: it is the protocol.
        address = cls(scheme, f"{scheme}{(match[2] or '') * (scheme == 'trino')}://{match[3]}")
        try:
            parts = urlsplit(address.url)
            _ = parts.port
        except ValueError:
            raise DwaError(_MALFORMED) from None
        if "@" in parts.path + parts.fragment and scheme != "bigquery":
            raise DwaError(_MALFORMED)
        # This driver sends even the password in the clear, unless it is told otherwise.
        if scheme == "mssql" and parts.hostname not in _LOOPBACK and "encrypt" not in dict(parse_qsl(parts.query)):
            return cls(scheme, parts._replace(query="&".join(filter(None, [parts.query, "encrypt=true"]))).geturl())
        return address

    def require_listening(self) -> None:
        """Fail at once if a SQL Server is away. Its driver would try for half a minute, and not say why."""
        parts = urlsplit(self.url)
        host = unquote(parts.hostname or "")
        if self.scheme == "mssql" and "\\" not in host:
            try:
                socket.create_connection((host, parts.port or 1433), _CONNECT_SECONDS).close()
            except OSError as error:
                raise UnreachableError(error.strerror or "timed out") from None

    def hidden(self, message: str) -> str:
        """Return a driver's message without the URL, or its password, user or host."""
        parts = urlsplit(self.url)
        rest = self.url.partition("://")[2]
        options = [value for name, value in parse_qsl(parts.query) if re.search("(?i)password|pwd|token", name)]
        for secret in filter(None, (self.url, rest, parts.password, *options)):
            message = message.replace(secret, "***").replace(unquote(secret), "***")
        for name in filter(None, (parts.hostname, parts.username)):
            message = re.sub(rf"(?i)(?<![\w.]){re.escape(unquote(name))}(?!\w)", "***", message)
        return message
