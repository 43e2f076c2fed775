"""Every failure is an `Error`, and also the built-in exception that Python would raise for it."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ._words import ErrorKind


class Error(Exception):
    """A failure, with a sentence that names its cause.

    One for a wrong value is also a ValueError, one for a wrong type a TypeError, and one for a selector that names no
    device or several a LookupError.

    Attributes:
        kind: argument, input, unknown-list, not-found, ambiguous, refused, unsupported or internal
    """

    def __init__(self, message: str, kind: ErrorKind = "argument") -> None:
        super().__init__(message)
        self.kind: ErrorKind = kind


class WrongValue(Error, ValueError):
    pass


class WrongType(Error, TypeError):
    pass


class NoSingleDevice(Error, LookupError):
    pass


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


def of_status(status: int, sentence: str) -> Error:
    exception, kind = _BY_STATUS[status]
    return exception(sentence, kind)


def wrong_type(name: str, wanted: str, value: object) -> Error:
    return WrongType(f"{name} must be {wanted}, and not {type(value).__name__}")
