"""The results, as plain values. Their attributes have the names of the tool's JSON, and an absent fact is None."""

from __future__ import annotations

import os

from ._errors import WrongType, wrong_type
from ._library import Handle, checked, getenv, number, part_of, sequence, text, word

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, MutableMapping
    from typing import Any

    from typing_extensions import Self

    from ._words import Launcher, LinkKind, Severity, Vendor

_SEVERITIES: tuple[Severity, ...] = ("info", "warning", "error")


class Cpus(str):
    """A list of CPUs as the kernel writes it, such as "16-31,80-95".

    It is a string, but iterating over it gives the CPUs' numbers. So os.sched_setaffinity takes it, and set(cpus) has
    them to count.
    """

    def __iter__(self) -> Iterator[int]:  # type: ignore[override]
        for span in self.split(","):
            first, _, last = span.partition("-")
            yield from range(int(first), int(last or first) + 1)

    def __contains__(self, item: object) -> bool:
        return super().__contains__(item) if isinstance(item, str) else item in set(self)


def _cpus(name: str, *arguments: object) -> Cpus | None:
    found = text(name, *arguments)
    return Cpus(found) if found else None


class _Value:
    """Shown and compared by its public attributes."""

    def __new__(cls, *handles: object, **named: object) -> Self:
        # The library would take any other value for an address. Unpickling gives none.
        if named or handles and not isinstance(handles[0], Handle):
            raise WrongType(f"only visdev makes a {cls.__name__}; start with visdev.visible()")
        return super().__new__(cls)

    def _facts(self) -> dict[str, object]:
        return {name: fact for name, fact in vars(self).items() if not name.startswith("_")}

    def __repr__(self) -> str:
        facts = ", ".join(f"{name}={fact!r}" for name, fact in self._facts().items())
        return f"{type(self).__name__}({facts})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, type(self)) and self._facts() == other._facts()

    def __hash__(self) -> int:
        return hash(repr(self))


class Device(_Value):
    """A GPU, or a part of one.

    Attributes:
        ordinal: the number that the runtime's API takes; None only for another rank's device in a plan, if this
            process cannot see that device, and then only index, part, key, pci and uuid are known
        index: the card's position, by PCI address, among its vendor's cards; no mask or cgroup changes it
        part: the tile, partition or GPU instance; None for a whole card
        key: its identity on the node, as in "0000:18:00.0/1"
        pci: its card's PCI address
        uuid: in the vendor's own form
        vendor: nvidia, amd or intel
        name: the product's name
        numa: its card's NUMA node
        cpus: the CPUs near it
        device_node: the file that a container needs for it, such as "/dev/nvidia2"
        nvml_index: the number that nvidia-smi gives its card here
        integrated: whether it is the graphics of a desktop or laptop processor
        tiles: the tiles that are kept, when the runtime shows a card of several as one device
    """

    def __init__(self, gpus: Handle, ordinal: int, picked: tuple[Handle, int] | None = None) -> None:
        # A pick may have a tile of the list's device, or a device that is not in the list, so the pick gives the
        # identity. In the second case the ordinal is VISDEV_NONE, for which the list gives no facts.
        prefix, own = ("pick_", picked) if picked else ("", (gpus, ordinal))
        # As in typeshed, `int | Any` lets callers use a list's ordinals as integers with no check for None.
        self.ordinal: int | Any = ordinal if ordinal >= 0 else None
        self.index: int | None = number(f"{prefix}index", *own)
        self.part: int | None = number(f"{prefix}part", *own)
        self.key: str | None = text(f"{prefix}key", *own)
        self.pci: str | None = text(f"{prefix}pci", *own)
        self.uuid: str | None = text(f"{prefix}uuid", *own)
        self.vendor: Vendor | None = word("vendor", gpus, ordinal)
        self.name: str | None = text("name", gpus, ordinal)
        self.numa: int | None = number("numa", gpus, ordinal)
        self.cpus: Cpus | None = _cpus("cpus", gpus, ordinal)
        self.device_node: str | None = text("device_node", gpus, ordinal)
        self.nvml_index: int | None = number("nvml_index", gpus, ordinal)
        self.integrated: bool = number("is_integrated", gpus, ordinal) == 1
        tiles = sequence(lambda at: number("tile", gpus, ordinal, at))
        self.tiles: tuple[int, ...] = tiles if self.part is None else ()


class PickedDevices:
    """Makes the devices of the picks from one list. Picks that have the same device share one object."""

    def __init__(self, gpus: Handle) -> None:
        self._gpus = gpus
        self._made: dict[object, Device] = {}

    def of(self, pick: Handle) -> tuple[Device, ...]:
        return tuple(self._device(pick, at) for at in range(checked("pick_count", pick)))

    def _device(self, pick: Handle, at: int) -> Device:
        # The ordinal alone does not tell a device's tiles apart, or the devices that the caller cannot see.
        ordinal = checked("pick_device", pick, at)
        identity = ordinal, text("pick_key", pick, at), text("pick_uuid", pick, at)
        if identity not in self._made:
            self._made[identity] = Device(self._gpus, ordinal, (pick, at))
        return self._made[identity]


class Link(_Value):
    """The way from one device to another that does not go over PCI.

    Attributes:
        peer: the ordinal of the device at the far end
        kind: nvlink or xgmi
        count: how many links run side by side
        switched: whether it goes through switches; the count is then the device's total, which all its peers share
    """

    def __init__(self, gpus: Handle, ordinal: int, peer: int) -> None:
        self.peer: int = peer
        self.kind: LinkKind = word("link", gpus, ordinal, peer)
        self.count: int | None = number("link_count", gpus, ordinal, peer)
        self.switched: bool = number("link_is_switched", gpus, ordinal, peer) == 1


class Change(_Value):
    """Variables to set and to unset.

    Attributes:
        set: the variables to set, with their values
        unset: the variables to unset
        notes: what the change cannot do as asked
    """

    def __init__(self, change: Handle) -> None:
        names = sequence(lambda at: text("change_name", change, at))
        values = {name: text("change_value", change, at) for at, name in enumerate(names)}
        self.set: dict[str, str] = {name: value for name, value in values.items() if value is not None}
        self.unset: tuple[str, ...] = tuple(name for name, value in values.items() if value is None)
        self.notes: tuple[Note, ...] = notes(change, "change_note")

    @classmethod
    def _from_json(cls, json: dict[str, Any]) -> Self:
        change = cls.__new__(cls)
        change.set, change.unset, change.notes = json["set"], tuple(json["unset"]), ()
        return change

    def apply(self, env: MutableMapping[str, str] | None = None) -> None:
        """Makes the change in `env`, or else in this process's environment, also to what C code has set there.

        A runtime that has started keeps the masks that it read, so changing those gives a RuntimeWarning.
        """
        env = os.environ if env is None else env
        if not hasattr(env, "pop") or not hasattr(env, "update"):
            raise wrong_type("env", "a mutable mapping", env)
        is_own = env is os.environ
        changed = [name for name in (*self.set, *self.unset) if is_own and getenv(name) != self.set.get(name)]
        env.update(self.set)
        for name in self.unset:
            env.pop(name, None)
            if is_own:
                os.unsetenv(name)
        _warn_if_read(changed)


def _warn_if_read(variables: list[str]) -> None:
    for name in variables:
        if runtime := text("started_reader", name.encode()):
            import warnings

            message = (f"{runtime} has already started in this process and keeps its GPUs, so the change to {name} "
                       "reaches only child processes; apply it before any GPU library is used, or give the runtime "
                       "the pick's ordinal")
            warnings.warn(message, RuntimeWarning, stacklevel=3)
            return


class Note(_Value):
    """A mistake in a mask, an assumption, or a fact worth knowing.

    Attributes:
        code: the kind of note, such as "double-filter"; codes are stable
        severity: info, warning or error
        variable: the environment variable that it is about
        message: a sentence for people, whose wording may change
        fix: a change that, applied alone, gives what the user most plainly meant
    """

    def __init__(self, note: Handle) -> None:
        fix = part_of(note, "note_fix")
        self.code: str = text("note_code", note) or ""
        self.severity: Severity = _SEVERITIES[checked("note_severity", note)]
        self.variable: str | None = text("note_variable", note)
        self.message: str = text("note_message", note) or ""
        self.fix: Change | None = Change(fix) if fix else None

    @classmethod
    def _from_json(cls, json: dict[str, Any]) -> Self:
        note = cls.__new__(cls)
        vars(note).update({name: json[name] for name in ("code", "severity", "variable", "message")})
        note.fix = json["fix"] and Change._from_json(json["fix"])
        return note

    def __str__(self) -> str:
        return f"{self.severity}[{self.code}]: {self.message}"


def notes(owner: Handle, name: str) -> tuple[Note, ...]:
    return tuple(Note(note) for note in sequence(lambda at: part_of(owner, name, at)))


class Pick(_Value):
    """A rank's devices, CPUs and memory, and the rank's place in its job.

    Attributes:
        ordinal: the number to give the runtime for the rank's first device. For another rank's pick in a plan, this is
            the ordinal in the caller's list. None if the caller cannot see that device, or if the rank has no device
        sharers: how many of the node's ranks use the first device, counting this rank. None if the rank has no device,
            or if it picked alone and cannot tell what the other ranks take
        devices: all of the rank's devices
        cpus: its share of the CPUs near them, which os.sched_setaffinity takes
        memory: the NUMA nodes whose memory goes with those CPUs
        affinity: the CPUs that it was bound to when it picked, or those of the option `cpus`
        far: whether none of the CPUs that it will run on is near any of its devices
        host: the node's host name
        boot: the kernel's boot id, which is the same in all of a node's containers
        job: the scheduler's name for the job
        node_devices: how many such devices the whole node has, hidden ones too
        launcher: where the local rank came from; None if the caller gave it, or if there is no launcher
        local_rank: the rank's number on its node
        local_size: the number of ranks on the node
        rank: its number in the job
        size: the number of ranks in the job
        notes: the list's notes, then the pick's own
    """

    def __init__(self, pick: Handle, devices: PickedDevices) -> None:
        self._handle = pick
        self.ordinal: int | None = number("pick_ordinal", pick)
        self.sharers: int | None = number("pick_sharers", pick)
        self.devices: tuple[Device, ...] = devices.of(pick)
        self.cpus: Cpus | None = _cpus("pick_cpus", pick)
        self.memory: tuple[int, ...] = sequence(lambda at: number("pick_memory", pick, at))
        self.affinity: Cpus | None = _cpus("pick_affinity", pick)
        self.far: bool = number("pick_is_far", pick) == 1
        self.host: str = text("pick_host", pick) or ""
        self.boot: str | None = text("pick_boot", pick)
        self.job: str | None = text("pick_job", pick)
        self.node_devices: int = checked("pick_node_devices", pick)
        self.launcher: Launcher | None = word("pick_launcher", pick)
        self.local_rank: int = checked("pick_local_rank", pick)
        self.local_size: int | None = number("pick_local_size", pick)
        self.rank: int | None = number("pick_rank", pick)
        self.size: int | None = number("pick_size", pick)
        self.notes: tuple[Note, ...] = notes(pick, "pick_note")

    @property
    def device(self) -> Device:
        """The device, or the first of several. A rank that asked for none gets an `IndexError`."""
        if not self.devices:
            raise IndexError("this rank asked for no device")
        return self.devices[0]
