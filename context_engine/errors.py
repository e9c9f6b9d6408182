"""Errors, sorted by what the caller does next. Each message names the cause and the remedy."""


class AnnieError(Exception):
    """The work failed; a command prints the message and exits with status 1."""


class SettingError(AnnieError):
    """A setting or argument is wrong; a command exits with status 2."""


class NotFoundError(AnnieError):
    """The user has nothing by that id."""


class ConflictError(AnnieError):
    """What was to be changed has changed since it was read."""


class LimitError(AnnieError):
    """The user has too much under way, and can try again when some of it has ended."""


class MemoryUnavailableError(AnnieError):
    """The database cannot be reached just now; a call goes on without it."""
