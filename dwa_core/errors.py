"""Defines the kinds of failure that callers tell apart. Anything else is a bug, and keeps its traceback."""


class DwaError(Exception):
    """Something failed, and the message is written for the user."""

    _unmasked: str | None = None

    @property
    def unmasked(self) -> str:
        """Return the message as it was before any sensitive values were taken out of it."""
        return self._unmasked or str(self)

    def mask(self, message: str) -> None:
        """Replace the message by one that has no sensitive values. `unmasked` keeps the original."""
        self._unmasked, self.args = self.unmasked, (message,)


class InvalidCallError(DwaError):
    """The project or the call is wrong, so nothing was done."""


class UnknownNameError(InvalidCallError):
    """The call names something that does not exist."""


class RefusedError(DwaError):
    """A deploy would lose something, or cannot be made right, so it was not begun."""


class TransientError(DwaError):
    """The same work may succeed if it is tried again."""


class DiskFullError(TransientError):
    """The local disk has no room for the work."""
