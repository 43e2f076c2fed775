"""Calls into the C library, whose functions are named here without their `visdev_`.

No module of this package imports `typing`, `dataclasses` or the like, since each takes about as long as Python does to
start.
"""

from __future__ import annotations

import ctypes
import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Mapping
    from typing import TypeVar

    Item = TypeVar("Item")

# A PyDLL keeps the interpreter's lock, so no other thread can change the environment or fork during a call.
_LIBRARY = ctypes.PyDLL(os.path.join(os.path.dirname(__file__), "_libvisdev.abi3.so"))
_NONE = -1
_KINDS = {
    -2: "argument",
    -3: "input",
    -4: "unknown-list",
    -5: "not-found",
    -6: "ambiguous",
    -7: "refused",
    -8: "unsupported",
    -9: "internal",
}


class Error(Exception):
    """A failure, with a sentence that names its cause."""

    kind: str
    """One of argument, input, unknown-list, not-found, ambiguous, refused, unsupported and internal."""

    def __init__(self, message: str, kind: str = "argument") -> None:
        super().__init__(message)
        self.kind = kind


class Handle:
    """An object of the library's. `end` names the function that frees it, or else it lives as long as `owner`."""

    def __init__(self, address: int | None, end: str | None = None, owner: Handle | None = None) -> None:
        self._as_parameter_ = ctypes.c_void_p(address)
        self._end = _LIBRARY[f"visdev_{end}"] if end else None
        self._owner = owner

    def __del__(self) -> None:
        if self._end is not None:
            self._end(self)

    def __deepcopy__(self, memo: object) -> Handle:
        return self

    def __reduce__(self) -> tuple[type[Handle], tuple[None]]:
        # An address means nothing in another process, and the library refuses a null one.
        return Handle, (None,)


def _call(name: str, result: type, arguments: tuple[object, ...]) -> object:
    function = _LIBRARY[f"visdev_{name}"]
    function.restype = result
    return function(*arguments)


def number(name: str, *arguments: object) -> int | None:
    """A fact that is a number, or None if there is none."""
    found = _call(name, ctypes.c_int, arguments)
    return found if isinstance(found, int) and found > _NONE else None


def text(name: str, *arguments: object) -> str | None:
    """A fact that is a string, or None if there is none."""
    found = _call(name, ctypes.c_char_p, arguments)
    return found.decode(errors="replace") if isinstance(found, bytes) and found else None


def part_of(owner: Handle, name: str, *arguments: object) -> Handle | None:
    """An object that `owner` owns, or None if there is none."""
    found = _call(name, ctypes.c_void_p, (owner, *arguments))
    return Handle(found, owner=owner) if isinstance(found, int) else None


def checked(name: str, *arguments: object) -> int:
    """Calls a function that can fail."""
    status: int = _LIBRARY[f"visdev_{name}"](*arguments)
    if status < _NONE:
        raise Error(text("last_error") or "", _KINDS[status])
    return status


def written(name: str, *arguments: object) -> str:
    """The text of a function that works as snprintf does."""
    buffer = ctypes.create_string_buffer(checked(name, *arguments, None, ctypes.c_size_t(0)) + 1)
    checked(name, *arguments, buffer, ctypes.c_size_t(len(buffer)))
    return buffer.value.decode()


def made(name: str, end: str, *arguments: object) -> Handle:
    """The object that a function stores through its last argument."""
    out = ctypes.c_void_p()
    checked(name, *arguments, ctypes.byref(out))
    return Handle(out.value, end)


def c_string(value: str) -> bytes:
    encoded = os.fsencode(value)
    if b"\0" in encoded:
        raise Error(f"{value!r} holds a NUL character")
    return encoded


def c_int(value: int) -> ctypes.c_int:
    converted = ctypes.c_int(value)
    if converted.value != value:
        raise Error(f"{value} is too large a number")
    return converted


def c_ints(values: Iterable[int]) -> tuple[ctypes.Array[ctypes.c_int], int]:
    """An array, and its length."""
    converted = [c_int(value) for value in values]
    return (ctypes.c_int * len(converted))(*converted), len(converted)


def options(**given: object) -> Handle:
    """Those that are None keep their defaults."""
    address = _call("options_new", ctypes.c_void_p, ())
    handle = Handle(address if isinstance(address, int) else None, "options_free")
    for key, value in given.items():
        if value is not None:
            spelt = str(int(value) if isinstance(value, bool) else value)
            checked("options_set", handle, c_string(key.replace("_", "-")), c_string(spelt))
    return handle


def set_env(handle: Handle, env: Mapping[str, str] | None) -> None:
    """Hands in `env`, or else the process's own, since the library then starts no runtime in this process."""
    entries = _own_environment() if env is None else [c_string(name) + b"=" + c_string(env[name]) for name in env]
    # pip puts the tool in PREFIX/bin, and this package in PREFIX/lib/python3.N/site-packages.
    helper = os.path.normpath(os.path.join(__file__, *[os.pardir] * 5, "bin", "visdev"))
    if not os.environ.get("VISDEV_HELPER") and os.path.exists(helper):
        entries.append(c_string(f"VISDEV_HELPER={helper}"))
    checked("options_set_env", handle, (ctypes.c_char_p * (len(entries) + 1))(*entries))


def _own_environment() -> list[bytes]:
    """As a runtime will read it. `os.environ` writes through to it, but misses what MPI or other C code has set."""
    environ = ctypes.POINTER(ctypes.c_char_p).in_dll(ctypes.pythonapi, "environ")

    def entry_at(position: int) -> bytes | None:
        entry: bytes | None = environ[position] if environ else None
        return entry

    return [entry for entry in sequence(entry_at) if b"=" in entry]


def sequence(get: Callable[[int], Item | None]) -> tuple[Item, ...]:
    """What `get` gives for 0, 1 and so on, until it gives None."""
    items: list[Item] = []
    while (item := get(len(items))) is not None:
        items.append(item)
    return tuple(items)
