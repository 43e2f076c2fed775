"""Loads the C library with ctypes, and calls its functions.

The helpers here take the name of a C function without its "visdev_" prefix, followed by the function's arguments:

    get_string("uuid", handle, 0)               # visdev_uuid(list, 0)
    call_for_handle("open", "close", options)   # visdev_open(options, &list), and later visdev_close(list)

The `get_` helpers are for getters, and return None for a missing value or a failure. The `call` helpers raise an
`Error` on failure. include/visdev.h documents the C functions.
"""

from __future__ import annotations

import ctypes
import os

from ._errors import WrongValue, error_from_status

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, TypeVar

    Item = TypeVar("Item")

# Unlike CDLL, PyDLL holds the global interpreter lock during each call. No other Python thread can then change the
# environment or fork while the library is running.
_LIBRARY = ctypes.PyDLL(os.path.join(os.path.dirname(__file__), "_libvisdev.abi3.so"))
_NONE = -1  # VISDEV_NONE, which means "no value". Any lower status is a failure.


class Handle:
    """A pointer to an object in the C library, such as a list or a pick.

    If `destructor` names a C function, the handle calls that function when it is garbage collected. Otherwise the
    object belongs to `owner`, and the handle keeps `owner` alive.
    """

    def __init__(self, address: int | None, destructor: str | None = None, owner: Handle | None = None) -> None:
        # ctypes passes this attribute when the object is used as an argument.
        self._as_parameter_ = ctypes.c_void_p(address)
        self._destructor = _VOID[destructor] if destructor else None
        self._owner = owner

    def __del__(self) -> None:
        if self._destructor is not None:
            self._destructor(self)

    def __deepcopy__(self, memo: object) -> Handle:
        return self

    def __reduce__(self) -> tuple[type[Handle], tuple[None]]:
        # A pointer means nothing in another process, so it is pickled as NULL. See `reject_unpickled`.
        return Handle, (None,)


class _Functions(dict[str, "Callable[..., Any]"]):
    """A cache of the C functions that share one return type. Each function is looked up by name on first use."""

    def __init__(self, result_type: type | None, prefix: str = "visdev_") -> None:
        self._result_type, self._prefix = result_type, prefix

    def __missing__(self, name: str) -> Callable[..., Any]:
        function = _LIBRARY[self._prefix + name]
        function.restype = self._result_type
        self[name] = function
        return function


_VOID = _Functions(None)
_INT = _Functions(ctypes.c_int)
_STRING = _Functions(ctypes.c_char_p)
_POINTER = _Functions(ctypes.c_void_p)
_LIBC_STRING = _Functions(ctypes.c_char_p, prefix="")


def get_int(name: str, *arguments: object) -> int | None:
    """Calls a getter that returns an int. Returns None if the result is negative."""
    result: int = _INT[name](*arguments)
    return result if result > _NONE else None


def get_string(name: str, *arguments: object) -> str | None:
    """Calls a getter that returns a string. Returns None if the result is empty or NULL."""
    result: bytes | None = _STRING[name](*arguments)
    return result.decode(errors="replace") if result else None


def get_literal(name: str, *arguments: object) -> Any:
    """Works like `get_string`, but type checkers let the result be assigned to a Literal type from `_words`."""
    return get_string(name, *arguments)


def get_owned(owner: Handle, name: str, *arguments: object) -> Handle | None:
    """Calls a getter that returns an object that belongs to `owner`. Returns None if the result is NULL."""
    result = _POINTER[name](owner, *arguments)
    return Handle(result, owner=owner) if result else None


def reject_unpickled(*arguments: object) -> None:
    """Raises an error if an argument is a NULL handle, which is what an unpickled list, pick or plan holds."""
    for argument in arguments:
        if isinstance(argument, Handle) and not argument._as_parameter_:
            raise WrongValue("this list, pick or plan was made in another process, so only its attributes can be used; "
                             "call visdev.visible() in this process")


def call(name: str, *arguments: object) -> int:
    """Calls a function that returns an int, and raises an `Error` if the result is a failure status."""
    reject_unpickled(*arguments)
    status: int = _INT[name](*arguments)
    if status < _NONE:
        raise error_from_status(status, get_string("last_error") or "")
    return status


def call_for_literal(name: str, *arguments: object) -> Any:
    """Works like `get_literal`, but raises an error if the function returns NULL, which means an invalid argument."""
    reject_unpickled(*arguments)
    result = _STRING[name](*arguments)
    if not isinstance(result, bytes):
        raise WrongValue(get_string("last_error") or "")
    return result.decode() or None


def call_for_text(name: str, *arguments: object) -> str:
    """Calls a function that writes to a buffer as snprintf does, and returns the whole text."""
    # Start with a large buffer instead of asking for the length first, because each call of visdev_offer reads files.
    buffer = ctypes.create_string_buffer(4096)
    while (length := call(name, *arguments, buffer, ctypes.c_size_t(len(buffer)))) >= len(buffer):
        buffer = ctypes.create_string_buffer(length + 1)
    return buffer.value.decode()


def call_for_handle(name: str, destructor: str, *arguments: object) -> Handle:
    """Calls a function that returns a new object through its last argument. The function `destructor` frees it."""
    out = ctypes.c_void_p()
    call(name, *arguments, ctypes.byref(out))
    return Handle(out.value, destructor)


def new_options() -> Handle:
    return Handle(_POINTER["options_new"](), "options_free")


def getenv(name: str) -> str | None:
    """Returns an environment variable as C code, such as a GPU runtime, will read it.

    Changes to `os.environ` reach the C environment, but `os.environ` does not show what MPI or other C code has set.
    """
    result = _LIBC_STRING["getenv"](os.fsencode(name))
    return os.fsdecode(result) if isinstance(result, bytes) else None


def collect(get: Callable[[int], Item | None]) -> tuple[Item, ...]:
    """Returns `get(0)`, `get(1)` and so on, up to the first None."""
    items: list[Item] = []
    while (item := get(len(items))) is not None:
        items.append(item)
    return tuple(items)
