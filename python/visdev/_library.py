"""Calls into the C library, whose functions are named here without their `visdev_`.

No module of this package imports `typing`, `dataclasses` or the like, since each takes about as long as Python does to
start.
"""

from __future__ import annotations

import ctypes
import os

from ._errors import WrongValue, of_status

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, TypeVar

    Item = TypeVar("Item")

# A PyDLL keeps the interpreter's lock, so no other thread can change the environment or fork during a call.
_LIBRARY = ctypes.PyDLL(os.path.join(os.path.dirname(__file__), "_libvisdev.abi3.so"))
_NONE = -1


class Handle:
    """An object of the library's. `end` names the function that frees it, or else it lives as long as `owner`."""

    def __init__(self, address: int | None, end: str | None = None, owner: Handle | None = None) -> None:
        self._as_parameter_ = ctypes.c_void_p(address)
        self._end = _VOID[end] if end else None
        self._owner = owner

    def __del__(self) -> None:
        if self._end is not None:
            self._end(self)

    def __deepcopy__(self, memo: object) -> Handle:
        return self

    def __reduce__(self) -> tuple[type[Handle], tuple[None]]:
        # An address means nothing in another process.
        return Handle, (None,)


class _Functions(dict[str, "Callable[..., Any]"]):
    """The functions that have one type of result, by name. Each is looked up on its first use."""

    def __init__(self, result: type | None, prefix: str = "visdev_") -> None:
        self._result, self._prefix = result, prefix

    def __missing__(self, name: str) -> Callable[..., Any]:
        function = _LIBRARY[self._prefix + name]
        function.restype = self._result
        self[name] = function
        return function


_VOID = _Functions(None)
_INT = _Functions(ctypes.c_int)
_STRING = _Functions(ctypes.c_char_p)
_POINTER = _Functions(ctypes.c_void_p)
_LIBC_STRING = _Functions(ctypes.c_char_p, prefix="")


def number(name: str, *arguments: object) -> int | None:
    """A fact that is a number, or None if there is none."""
    found: int = _INT[name](*arguments)
    return found if found > _NONE else None


def text(name: str, *arguments: object) -> str | None:
    """A fact that is a string, or None if there is none."""
    found: bytes | None = _STRING[name](*arguments)
    return found.decode(errors="replace") if found else None


def word(name: str, *arguments: object) -> Any:
    """As `text`, for a fact that is one of the few words of some type in `_words`."""
    return text(name, *arguments)


def part_of(owner: Handle, name: str, *arguments: object) -> Handle | None:
    """An object that `owner` owns, or None if there is none."""
    found = _POINTER[name](owner, *arguments)
    return Handle(found, owner=owner) if found else None


def require_alive(*arguments: object) -> None:
    """Refuses an object that has been unpickled, and so has no counterpart in the library."""
    for argument in arguments:
        if isinstance(argument, Handle) and not argument._as_parameter_:
            raise WrongValue("this list, pick or plan was not made in this process, so it has only its facts; "
                             "call visdev.visible() here")


def checked(name: str, *arguments: object) -> int:
    """Calls a function that can fail."""
    require_alive(*arguments)
    status: int = _INT[name](*arguments)
    if status < _NONE:
        raise of_status(status, text("last_error") or "")
    return status


def checked_word(name: str, *arguments: object) -> Any:
    """As `word`, for a function that returns NULL if an argument is wrong."""
    require_alive(*arguments)
    found = _STRING[name](*arguments)
    if not isinstance(found, bytes):
        raise WrongValue(text("last_error") or "")
    return found.decode() or None


def written(name: str, *arguments: object) -> str:
    """The text of a function that works as snprintf does."""
    # Making an offer reads files, so a text is made again only if it does not fit.
    buffer = ctypes.create_string_buffer(4096)
    while (length := checked(name, *arguments, buffer, ctypes.c_size_t(len(buffer)))) >= len(buffer):
        buffer = ctypes.create_string_buffer(length + 1)
    return buffer.value.decode()


def made(name: str, end: str, *arguments: object) -> Handle:
    """The object that a function stores through its last argument."""
    out = ctypes.c_void_p()
    checked(name, *arguments, ctypes.byref(out))
    return Handle(out.value, end)


def new_options() -> Handle:
    return Handle(_POINTER["options_new"](), "options_free")


def getenv(name: str) -> str | None:
    """As a runtime will read it. `os.environ` writes through to that, but misses what MPI or other C code has set."""
    found = _LIBC_STRING["getenv"](os.fsencode(name))
    return os.fsdecode(found) if isinstance(found, bytes) else None


def sequence(get: Callable[[int], Item | None]) -> tuple[Item, ...]:
    """What `get` gives for 0, 1 and so on, until it gives None."""
    items: list[Item] = []
    while (item := get(len(items))) is not None:
        items.append(item)
    return tuple(items)
