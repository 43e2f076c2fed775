"""From the caller's values to the C library's. Each function takes the argument's name, for its error."""

from __future__ import annotations

import ctypes
import os

from ._errors import WrongValue, wrong_type
from ._library import Handle, checked, new_options
from ._results import Device

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import SupportsIndex, Union

    Selector = Union[str, SupportsIndex, Device]
    Selectors = Union[Selector, Iterable[Selector]]

# A longer number would be read as the start of a UUID.
_ORDINALS = range(10**7)


def string(name: str, value: object) -> bytes:
    if not isinstance(value, (str, bytes, os.PathLike)):
        raise wrong_type(name, "a string", value)
    try:
        encoded = os.fsencode(value)
    except UnicodeEncodeError as error:
        raise WrongValue(f"{name} cannot be encoded: {error}") from None
    if b"\0" in encoded:
        raise WrongValue(f"{name} holds a zero byte: {value!r}")
    return encoded


def integer(name: str, value: object) -> int:
    """NumPy's integers count too."""
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise wrong_type(name, "an integer", value)
    whole = int(value.__index__())
    if ctypes.c_int(whole).value != whole:
        raise WrongValue(f"{name} is {whole}, which is too large a number")
    return whole


def _is_collection(value: object) -> bool:
    return hasattr(value, "__iter__") and not isinstance(value, (str, bytes))


def _items(name: str, wanted: str, values: object) -> list[object]:
    if isinstance(values, (str, bytes)) or not hasattr(values, "__iter__"):
        raise wrong_type(name, f"a sequence of {wanted}", values)
    return list(values)


def integers(name: str, values: object) -> tuple[ctypes.Array[ctypes.c_int], int]:
    """An array, and its length."""
    converted = [integer(f"an item of {name}", value) for value in _items(name, "integers", values)]
    return (ctypes.c_int * len(converted))(*converted), len(converted)


def selector(name: str, value: object) -> bytes:
    """A device goes by its key, so it may come from another list."""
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
    """One selector stands for a sequence of one."""
    return _items(name, "selectors", values) if _is_collection(values) else [values]


def _with_commas(name: str, items: list[bytes]) -> bytes:
    if not items:
        raise WrongValue(f"{name} is empty")
    return b",".join(items)


def _selector_list(name: str, values: object) -> bytes:
    return _with_commas(name, [selector(name, value) for value in selectors(name, values)])


def _number(name: str, value: object) -> bytes:
    """A launcher's variable may be passed as it is."""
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
    return _with_commas(name, [b"%d" % integer(f"an item of {name}", cpu) for cpu in _items(name, "CPUs", value)])


def offers(name: str, values: object) -> list[bytes] | None:
    """One line for each rank, or None if the caller gave no offers.

    A failed rank's line may hold an exception's text, which can have line ends, zero bytes or an undecodable file name.
    The library would take a line end for the start of the next rank's offer, and would refuse the other two.
    """
    if values is None:
        return None
    lines = []
    for offer in _items(name, "strings", values):
        if not isinstance(offer, str):
            raise wrong_type(f"an item of {name}", "a string", offer)
        lines.append(b" ".join(offer.replace("\0", " ").encode(errors="backslashreplace").splitlines()))
    if not lines:
        raise WrongValue(f"{name} is empty")
    return lines


_CONVERTERS: dict[str, Callable[[str, object], bytes]] = {
    "devices": _selector_list,
    "cpus": _cpus,
    "probe_timeout": _seconds,
    **dict.fromkeys(("devices_per_rank", "local_rank", "local_size", "comm_rank", "cores_per_rank"), _number),
    **dict.fromkeys(("share", "no_smt", "hbm"), _flag),
}


def option(name: str, value: object) -> bytes:
    """The value as the library and the tool read it."""
    return _CONVERTERS.get(name, string)(name, value)


def options(offer_lines: list[bytes] | None = None, **given: object) -> Handle:
    """Options that are None keep their defaults. `offer_lines` comes from `offers`."""
    handle = new_options()
    if offer_lines is not None:
        checked("options_set", handle, b"offers", b"\n".join(offer_lines))
    for name, value in given.items():
        if value is not None:
            checked("options_set", handle, name.replace("_", "-").encode(), option(name, value))
    return handle


def environment(env: object) -> ctypes.Array[ctypes.c_char_p]:
    if not (hasattr(env, "keys") and hasattr(env, "__getitem__")):
        raise wrong_type("env", "a mapping", env)
    entries = []
    for name in list(env.keys()):
        try:
            entries.append(string("a name in env", name) + b"=" + string(f"env[{name!r}]", env[name]))
        except KeyError:
            pass  # It is os.environ, and another thread has deleted the variable.
    return (ctypes.c_char_p * (len(entries) + 1))(*entries)
