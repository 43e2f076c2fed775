"""Checks the caller's arguments, and converts them to the types that the C library takes.

The other modules import this one as `convert`. A function's `name` parameter is the name of the argument that is being
converted, for use in error messages.
"""

from __future__ import annotations

import ctypes
import os

from ._errors import WrongValue, wrong_type
from ._library import Handle, call, new_options
from ._results import Device

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import SupportsIndex, Union

    Selector = Union[str, SupportsIndex, Device]
    Selectors = Union[Selector, Iterable[Selector]]

# The library would parse a number of 8 or more digits as the start of a UUID, not as an ordinal.
_ORDINALS = range(10**7)


def string(name: str, value: object) -> bytes:
    """Converts a str, bytes or path to a C string."""
    if not isinstance(value, (str, bytes, os.PathLike)):
        raise wrong_type(name, "a string", value)
    try:
        encoded = os.fsencode(value)
    except UnicodeEncodeError as error:
        raise WrongValue(f"{name} cannot be encoded: {error}") from None
    if b"\0" in encoded:
        raise WrongValue(f"{name} contains a NUL byte: {value!r}")
    return encoded


def integer(name: str, value: object) -> int:
    """Converts an integer, including a NumPy integer, and checks that it fits in a C int. A bool is rejected."""
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise wrong_type(name, "an integer", value)
    number = int(value.__index__())
    if ctypes.c_int(number).value != number:
        raise WrongValue(f"{name} is {number}, which is too large for a C int")
    return number


def _is_collection(value: object) -> bool:
    return hasattr(value, "__iter__") and not isinstance(value, (str, bytes))


def _as_list(name: str, item_description: str, values: object) -> list[object]:
    if isinstance(values, (str, bytes)) or not hasattr(values, "__iter__"):
        raise wrong_type(name, f"a sequence of {item_description}", values)
    return list(values)


def integers(name: str, values: object) -> tuple[ctypes.Array[ctypes.c_int], int]:
    """Converts a sequence of integers to a C array, and returns the array and its length."""
    converted = [integer(f"an item of {name}", value) for value in _as_list(name, "integers", values)]
    return (ctypes.c_int * len(converted))(*converted), len(converted)


def selector(name: str, value: object) -> bytes:
    """Converts an ordinal, a string or a Device to a selector string.

    A Device is identified by its key if it has one, so the Device may come from a different list.
    """
    if isinstance(value, Device):
        return (value.key or str(value.ordinal)).encode()
    if isinstance(value, str):
        return string(name, value)
    if not hasattr(value, "__index__"):
        raise wrong_type(name, "a string, an ordinal or a Device", value)
    if (ordinal := integer(name, value)) not in _ORDINALS:
        raise WrongValue(f"there is no ordinal {ordinal}")
    return b"%d" % ordinal


def selectors(name: str, values: object) -> list[object]:
    """Returns the items of a sequence of selectors, or wraps a single selector in a list."""
    return _as_list(name, "selectors", values) if _is_collection(values) else [values]


def _join_with_commas(name: str, items: list[bytes]) -> bytes:
    if not items:
        raise WrongValue(f"{name} is empty")
    return b",".join(items)


def _selector_list(name: str, values: object) -> bytes:
    return _join_with_commas(name, [selector(name, value) for value in selectors(name, values)])


def _number(name: str, value: object) -> bytes:
    """Formats an integer option. A string is accepted too, so that a launcher's variable can be passed unparsed."""
    return string(name, value) if isinstance(value, str) else b"%d" % integer(name, value)


def _seconds(name: str, value: object) -> bytes:
    if not isinstance(value, str) and not hasattr(value, "__float__"):
        raise wrong_type(name, "a number of seconds", value)
    return string(name, str(value))


def _flag(name: str, value: object) -> bytes:
    if not isinstance(value, (int, str)):
        raise wrong_type(name, "True or False", value)
    return string(name, value) if isinstance(value, str) else b"%d" % value


def _cpus(name: str, value: object) -> bytes:
    if isinstance(value, str):
        return string(name, value)
    cpus = _as_list(name, "CPUs", value)
    return _join_with_commas(name, [b"%d" % integer(f"an item of {name}", cpu) for cpu in cpus])


def offers(name: str, values: object) -> list[bytes] | None:
    """Converts the ranks' offers to exactly one line each. Returns None if `values` is None.

    A rank that failed may send an exception's text, which can contain newlines, NUL bytes or an undecodable file name.
    The library would treat a newline as the start of the next rank's offer, and would reject the other two. Newlines
    and NUL bytes are therefore replaced with spaces, and undecodable characters are escaped.
    """
    if values is None:
        return None
    lines = []
    for offer in _as_list(name, "strings", values):
        if not isinstance(offer, str):
            raise wrong_type(f"an item of {name}", "a string", offer)
        lines.append(b" ".join(offer.replace("\0", " ").encode(errors="backslashreplace").splitlines()))
    if not lines:
        raise WrongValue(f"{name} is empty")
    return lines


# The converter for each option whose value is not a plain string.
_CONVERTERS: dict[str, Callable[[str, object], bytes]] = {
    "devices": _selector_list,
    "cpus": _cpus,
    "probe_timeout": _seconds,
    **dict.fromkeys(("devices_per_rank", "local_rank", "local_size", "comm_rank", "cores_per_rank"), _number),
    **dict.fromkeys(("share", "no_smt", "hbm"), _flag),
}


def option(name: str, value: object) -> bytes:
    """Converts the value of the option `name` to the text that the library and the tool both parse."""
    return _CONVERTERS.get(name, string)(name, value)


def options(offer_lines: list[bytes] | None = None, **values: object) -> Handle:
    """Creates a visdev_options object from keyword arguments.

    An option whose value is None keeps its default. `offer_lines` is the result of `offers`.
    """
    handle = new_options()
    if offer_lines is not None:
        call("options_set", handle, b"offers", b"\n".join(offer_lines))
    for name, value in values.items():
        if value is not None:
            call("options_set", handle, name.replace("_", "-").encode(), option(name, value))
    return handle


def environment(env: object) -> ctypes.Array[ctypes.c_char_p]:
    """Converts a mapping to a NULL-terminated array of "NAME=value" strings."""
    if not (hasattr(env, "keys") and hasattr(env, "__getitem__")):
        raise wrong_type("env", "a mapping", env)
    entries = []
    for name in list(env.keys()):
        try:
            entries.append(string("a name in env", name) + b"=" + string(f"env[{name!r}]", env[name]))
        except KeyError:
            pass  # `env` is os.environ, and another thread has deleted the variable.
    return (ctypes.c_char_p * (len(entries) + 1))(*entries)
