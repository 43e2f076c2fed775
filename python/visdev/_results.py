"""The result classes: `Device`, `Link`, `Change`, `Note`, `Pick` and `Cpus`.

Each constructor copies its values out of the C library into plain attributes, so that results can be printed, compared
and pickled. The attributes have the same names as the fields in the tool's JSON output, and a missing value is None.
"""

from __future__ import annotations

import os

from ._errors import WrongType, wrong_type
from ._library import Handle, call, collect, get_int, get_literal, get_owned, get_string, getenv

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, MutableMapping
    from typing import Any

    from typing_extensions import Self

    from ._words import Launcher, LinkKind, Severity, Vendor

_SEVERITIES: tuple[Severity, ...] = ("info", "warning", "error")


class Cpus(str):
    """A list of CPUs in the kernel's format, such as "16-31,80-95".

    This is a string, except that iterating over it yields the CPU numbers:

        os.sched_setaffinity(0, pick.cpus)
        count = len(set(pick.cpus))
    """

    def __iter__(self) -> Iterator[int]:  # type: ignore[override]
        for span in self.split(","):
            first, _, last = span.partition("-")
            yield from range(int(first), int(last or first) + 1)

    def __contains__(self, item: object) -> bool:
        return super().__contains__(item) if isinstance(item, str) else item in set(self)


def _get_cpus(name: str, *arguments: object) -> Cpus | None:
    cpus = get_string(name, *arguments)
    return Cpus(cpus) if cpus else None


class _Value:
    """The base class of results, which are printed, compared and hashed by their public attributes."""

    def __new__(cls, *args: object, **kwargs: object) -> Self:
        # The C library would treat any argument other than a Handle as a pointer. Unpickling passes no arguments.
        if kwargs or args and not isinstance(args[0], Handle):
            raise WrongType(f"a {cls.__name__} cannot be created directly; start with visdev.visible()")
        return super().__new__(cls)

    def _public_attributes(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    def __repr__(self) -> str:
        attributes = ", ".join(f"{name}={value!r}" for name, value in self._public_attributes().items())
        return f"{type(self).__name__}({attributes})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, type(self)) and self._public_attributes() == other._public_attributes()

    def __hash__(self) -> int:
        return hash(repr(self))


class Device(_Value):
    """A GPU, or a part of a GPU. An attribute that is unknown or does not apply is None.

    Attributes:
        ordinal: the device number to pass to the runtime's API. It is None only in a plan, for another rank's device
            that this process cannot see. Only index, part, key, pci and uuid are known for such a device.
        index: the card's position among its vendor's cards, by PCI address. No mask or cgroup changes the index.
        part: the number of the Intel tile, AMD partition or MIG GPU instance; None for a whole card
        key: a string that identifies the device on its node, such as "0000:18:00.0/1"
        pci: the card's PCI address
        uuid: the UUID, in the vendor's own format
        vendor: the vendor, which is "nvidia", "amd" or "intel"
        name: the product name
        numa: the card's NUMA node
        cpus: the CPUs near the device
        device_node: the device file that a container needs, such as "/dev/nvidia2"
        nvml_index: the card's number in nvidia-smi, which counts only the GPUs that this process may use
        integrated: whether this is the integrated GPU of a desktop or laptop processor
        tiles: the visible tiles, if the runtime shows a card with several tiles as one device; otherwise empty
    """

    def __init__(self, gpus: Handle, ordinal: int, picked: tuple[Handle, int] | None = None) -> None:
        # For a picked device, `picked` holds the pick and the device's position in it. The identity is then read from
        # the pick, because a pick may hold a tile of a listed device, or a device that is not in the list at all. In
        # the second case the ordinal is VISDEV_NONE, and the attributes that come from the list are empty.
        prefix, source = ("pick_", picked) if picked else ("", (gpus, ordinal))
        # The type `int | Any`, a typeshed convention, lets callers use the ordinal as an int without a check for None.
        self.ordinal: int | Any = ordinal if ordinal >= 0 else None
        self.index: int | None = get_int(f"{prefix}index", *source)
        self.part: int | None = get_int(f"{prefix}part", *source)
        self.key: str | None = get_string(f"{prefix}key", *source)
        self.pci: str | None = get_string(f"{prefix}pci", *source)
        self.uuid: str | None = get_string(f"{prefix}uuid", *source)
        self.vendor: Vendor | None = get_literal("vendor", gpus, ordinal)
        self.name: str | None = get_string("name", gpus, ordinal)
        self.numa: int | None = get_int("numa", gpus, ordinal)
        self.cpus: Cpus | None = _get_cpus("cpus", gpus, ordinal)
        self.device_node: str | None = get_string("device_node", gpus, ordinal)
        self.nvml_index: int | None = get_int("nvml_index", gpus, ordinal)
        self.integrated: bool = get_int("is_integrated", gpus, ordinal) == 1
        tiles = collect(lambda position: get_int("tile", gpus, ordinal, position))
        self.tiles: tuple[int, ...] = tiles if self.part is None else ()


class PickedDevices:
    """Creates the `Device` objects for picks from one list, so that picks of the same device share one object."""

    def __init__(self, gpus: Handle) -> None:
        self._gpus = gpus
        self._cache: dict[object, Device] = {}

    def for_pick(self, pick: Handle) -> tuple[Device, ...]:
        return tuple(self._device(pick, position) for position in range(call("pick_count", pick)))

    def _device(self, pick: Handle, position: int) -> Device:
        # The ordinal alone is not a unique key. The tiles of one device share an ordinal, and so do all the devices
        # that the caller cannot see.
        ordinal = call("pick_device", pick, position)
        identity = ordinal, get_string("pick_key", pick, position), get_string("pick_uuid", pick, position)
        if identity not in self._cache:
            self._cache[identity] = Device(self._gpus, ordinal, (pick, position))
        return self._cache[identity]


class Link(_Value):
    """A connection from one device to another that does not go over PCI. `List.links` returns links.

    Attributes:
        peer: the ordinal of the device at the other end
        kind: either "nvlink" or "xgmi"
        count: the number of parallel links; None if the kernel does not report it
        switched: whether the connection goes through switches. If it does, `count` is the device's total number of
            links, which all its peers share.
    """

    def __init__(self, gpus: Handle, ordinal: int, peer: int) -> None:
        self.peer: int = peer
        self.kind: LinkKind = get_literal("link", gpus, ordinal, peer)
        self.count: int | None = get_int("link_count", gpus, ordinal, peer)
        self.switched: bool = get_int("link_is_switched", gpus, ordinal, peer) == 1


class Change(_Value):
    """Environment variables to set and to unset. Nothing changes until you call `apply`.

    Attributes:
        set: the variables to set, with their values
        unset: the names of the variables to unset
        notes: notes about anything that the change cannot do as requested
    """

    def __init__(self, change: Handle) -> None:
        names = collect(lambda position: get_string("change_name", change, position))
        values = {name: get_string("change_value", change, position) for position, name in enumerate(names)}
        self.set: dict[str, str] = {name: value for name, value in values.items() if value is not None}
        self.unset: tuple[str, ...] = tuple(name for name, value in values.items() if value is None)
        self.notes: tuple[Note, ...] = read_notes(change, "change_note")

    @classmethod
    def _from_json(cls, json: dict[str, Any]) -> Self:
        change = cls.__new__(cls)
        change.set, change.unset, change.notes = json["set"], tuple(json["unset"]), ()
        return change

    def apply(self, env: MutableMapping[str, str] | None = None) -> None:
        """Applies the change to the mapping `env`, or by default to this process's environment.

        In this process's environment, the change also affects variables that C code has set. A runtime reads its masks
        only when it starts, so changing the mask of a runtime that has already started gives a RuntimeWarning.
        """
        env = os.environ if env is None else env
        if not hasattr(env, "pop") or not hasattr(env, "update"):
            raise wrong_type("env", "a mutable mapping", env)
        is_os_environ = env is os.environ
        names = (*self.set, *self.unset)
        changed = [name for name in names if is_os_environ and getenv(name) != self.set.get(name)]
        env.update(self.set)
        for name in self.unset:
            env.pop(name, None)
            if is_os_environ:
                os.unsetenv(name)
        _warn_if_runtime_started(changed)


def _warn_if_runtime_started(variables: list[str]) -> None:
    """Warns if a runtime has already started in this process and has read one of `variables`."""
    for name in variables:
        if runtime := get_string("started_reader", name.encode()):
            import warnings

            message = (f"{runtime} has already started in this process and keeps its GPUs, so the change to {name} "
                       "affects only child processes; apply it before any GPU library is used, or give the runtime "
                       "the pick's ordinal")
            warnings.warn(message, RuntimeWarning, stacklevel=3)
            return


class Note(_Value):
    """A message about a result: a mistake in a mask, an assumption that visdev made, or other useful information.

    Attributes:
        code: the kind of note, such as "double-filter". Codes stay the same between releases.
        severity: one of "info", "warning" or "error"
        variable: the environment variable that the note is about, or None
        message: the text for people to read. Its wording may change between releases.
        fix: a `Change` that by itself gives what the user most likely meant, or None
    """

    def __init__(self, note: Handle) -> None:
        fix = get_owned(note, "note_fix")
        self.code: str = get_string("note_code", note) or ""
        self.severity: Severity = _SEVERITIES[call("note_severity", note)]
        self.variable: str | None = get_string("note_variable", note)
        self.message: str = get_string("note_message", note) or ""
        self.fix: Change | None = Change(fix) if fix else None

    @classmethod
    def _from_json(cls, json: dict[str, Any]) -> Self:
        note = cls.__new__(cls)
        vars(note).update({name: json[name] for name in ("code", "severity", "variable", "message")})
        note.fix = json["fix"] and Change._from_json(json["fix"])
        return note

    def __str__(self) -> str:
        return f"{self.severity}[{self.code}]: {self.message}"


def read_notes(owner: Handle, name: str) -> tuple[Note, ...]:
    """Returns all the notes of `owner`. `name` is the C getter, such as "list_note"."""
    return tuple(Note(note) for note in collect(lambda position: get_owned(owner, name, position)))


class Pick(_Value):
    """The devices, CPUs and memory that were chosen for one rank, and the rank's position in its job.

    `List.pick`, `List.plan` and `claim` return picks. An attribute that is unknown is None.

    Attributes:
        ordinal: the device number to pass to the runtime for the rank's first device. For another rank's pick in a
            plan, this is the ordinal in the caller's list. None if the caller cannot see the device, or if the rank
            has no device.
        sharers: how many ranks on the node use the first device, including this rank. None if the rank has no device,
            or if it picked alone and cannot know what the other ranks chose.
        devices: all of the rank's devices
        cpus: the rank's share of the CPUs near its devices, which can be passed to os.sched_setaffinity
        memory: the NUMA nodes whose memory goes with those CPUs
        affinity: the CPUs that the rank was bound to when it picked, or the value of the option `cpus`
        far: true if none of the CPUs that the rank will run on is near any of its devices
        host: the node's host name
        boot: the kernel's boot id, which is the same in all the containers on a node
        job: the scheduler's id for the job
        node_devices: how many devices of this kind the whole node has, including hidden ones
        launcher: the launcher whose variables gave the local rank, such as "open-mpi". None if the caller gave the
            local rank, or if there is no launcher.
        local_rank: the rank's number on its node
        local_size: the number of ranks on the node
        rank: the rank's number in the job
        size: the number of ranks in the job
        notes: the list's notes, followed by notes about the pick
    """

    def __init__(self, pick: Handle, devices: PickedDevices) -> None:
        self._handle = pick
        self.ordinal: int | None = get_int("pick_ordinal", pick)
        self.sharers: int | None = get_int("pick_sharers", pick)
        self.devices: tuple[Device, ...] = devices.for_pick(pick)
        self.cpus: Cpus | None = _get_cpus("pick_cpus", pick)
        self.memory: tuple[int, ...] = collect(lambda position: get_int("pick_memory", pick, position))
        self.affinity: Cpus | None = _get_cpus("pick_affinity", pick)
        self.far: bool = get_int("pick_is_far", pick) == 1
        self.host: str = get_string("pick_host", pick) or ""
        self.boot: str | None = get_string("pick_boot", pick)
        self.job: str | None = get_string("pick_job", pick)
        self.node_devices: int = call("pick_node_devices", pick)
        self.launcher: Launcher | None = get_literal("pick_launcher", pick)
        self.local_rank: int = call("pick_local_rank", pick)
        self.local_size: int | None = get_int("pick_local_size", pick)
        self.rank: int | None = get_int("pick_rank", pick)
        self.size: int | None = get_int("pick_size", pick)
        self.notes: tuple[Note, ...] = read_notes(pick, "pick_note")

    @property
    def device(self) -> Device:
        """The rank's first device. Raises IndexError if the rank asked for no device."""
        if not self.devices:
            raise IndexError("this rank asked for no device")
        return self.devices[0]
