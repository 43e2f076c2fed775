"""The exception classes.

visdev's failures are instances of `Error`. Where Python has a built-in exception for the same kind of failure, a
subclass inherits from both, so callers can catch either `visdev.Error` or, for example, `ValueError`.
"""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ._words import ErrorKind


class Error(Exception):
    """A failure in visdev. `str(error)` describes the cause.

    An error about a wrong value is also a ValueError, and an error about a wrong type is also a TypeError. An error
    about a selector that matches no device, or several devices, is also a LookupError.

    Attributes:
        kind: one of these strings
            "argument": an argument or option is invalid
            "input": a directory, file or environment variable is missing, broken or beyond a limit
            "unknown-list": the list is only a guess, because its certainty is "unknown"
            "not-found": no visible device matches a selector
            "ambiguous": several visible devices match a selector
            "refused": this rank gets no device, because none is available or ranks would share one
            "unsupported": the runtime, or this build of visdev, cannot do what was asked
            "internal": a bug in visdev
    """

    def __init__(self, message: str, kind: ErrorKind = "argument") -> None:
        super().__init__(message)
        self.kind: ErrorKind = kind


class WrongValue(Error, ValueError):
    """An argument has an invalid value."""


class WrongType(Error, TypeError):
    """An argument has the wrong type."""


class NoSingleDevice(Error, LookupError):
    """A selector matches no visible device, or more than one."""


# The exception class and `Error.kind` for each VISDEV_ERROR_ constant in visdev.h.
_BY_STATUS: dict[int, tuple[type[Error], ErrorKind]] = {
    -2: (WrongValue, "argument"),
    -3: (Error, "input"),
    -4: (Error, "unknown-list"),
    -5: (NoSingleDevice, "not-found"),
    -6: (NoSingleDevice, "ambiguous"),
    -7: (Error, "refused"),
    -8: (Error, "unsupported"),
    -9: (Error, "internal"),
}


def error_from_status(status: int, message: str) -> Error:
    """Returns the exception for a C function's failure status."""
    exception, kind = _BY_STATUS[status]
    return exception(message, kind)


def wrong_type(name: str, expected: str, value: object) -> Error:
    """Returns the exception for an argument `name` whose `value` is not `expected`, such as "a string"."""
    return WrongType(f"{name} must be {expected}, not {type(value).__name__}")
