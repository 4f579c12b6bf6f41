"""Errors that the user can put right. The command line prints them without a traceback."""


class ChronolensError(Exception):
    """The base of every error that chronolens raises on purpose."""


class ConfigError(ChronolensError):
    """An option is unknown, out of range, or does not go with another."""


class DataError(ChronolensError):
    """A file or table cannot be found, read or used."""


class RunFolderError(ChronolensError):
    """A run folder is missing, damaged, too new, or would be overwritten."""


class Interrupted(BaseException):
    """Ctrl-C or SIGTERM; its argument is the signal's number. It is no Exception, so that it also
    ends a sweep, and no KeyboardInterrupt, which Lightning would turn into an exit."""


def require(condition: object, message: str) -> None:
    """Refuse an option unless `condition` holds."""
    if not condition:
        raise ConfigError(message)
