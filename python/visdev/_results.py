"""The results, as plain values. Their attributes have the names of the tool's JSON, and an absent fact is None."""

from __future__ import annotations

import os

from ._library import Handle, checked, number, part_of, sequence, text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import MutableMapping

_SEVERITIES = ("info", "warning", "error")


class _Value:
    """Shown and compared by its public attributes."""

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
    """A GPU, or a part of one."""

    def __init__(self, gpus: Handle, ordinal: int, picked: tuple[Handle, int] | None = None) -> None:
        # A pick can have a tile of the list's device, and then knows better.
        prefix, own = ("pick_", picked) if picked else ("", (gpus, ordinal))
        self.ordinal: int = ordinal
        """The number that the runtime's API takes."""
        self.index: int | None = number(f"{prefix}index", *own)
        """The card's position, by PCI address, among its vendor's cards. No mask or cgroup changes it."""
        self.part: int | None = number(f"{prefix}part", *own)
        """The tile, partition or GPU instance. A whole card has none."""
        self.key: str | None = text(f"{prefix}key", *own)
        """The device's identity on its node."""
        self.pci: str | None = text(f"{prefix}pci", *own)
        self.uuid: str | None = text(f"{prefix}uuid", *own)
        self.vendor: str | None = text("vendor", gpus, ordinal)
        self.name: str | None = text("name", gpus, ordinal)
        self.numa: int | None = number("numa", gpus, ordinal)
        self.cpus: str | None = text("cpus", gpus, ordinal)
        """The CPUs near the device, as in "16-31,80-95"."""
        self.device_node: str | None = text("device_node", gpus, ordinal)
        """The file that a container needs for it, such as "/dev/nvidia2"."""
        self.nvml_index: int | None = number("nvml_index", gpus, ordinal)
        """The number that nvidia-smi gives its card here."""
        self.integrated: bool = number("is_integrated", gpus, ordinal) == 1
        """Whether it is the graphics of a desktop or laptop processor."""
        tiles = sequence(lambda at: number("tile", gpus, ordinal, at))
        self.tiles: tuple[int, ...] = tiles if self.part is None else ()
        """The tiles that are kept, when the runtime shows a card of several as one device."""


class Link(_Value):
    """The way from one device to another that does not go over PCI."""

    def __init__(self, gpus: Handle, ordinal: int, peer: int) -> None:
        self.peer: int = peer
        """The ordinal of the device at the far end."""
        self.kind: str = text("link", gpus, ordinal, peer) or ""
        """One of nvlink and xgmi."""
        self.count: int | None = number("link_count", gpus, ordinal, peer)
        """How many links run side by side."""
        self.switched: bool = number("link_is_switched", gpus, ordinal, peer) == 1
        """Whether it goes through switches. The count is then the device's total, which all its peers share."""


class Change(_Value):
    """Variables to set and to unset."""

    def __init__(self, change: Handle) -> None:
        names = sequence(lambda at: text("change_name", change, at))
        values = {name: text("change_value", change, at) for at, name in enumerate(names)}
        self.set: dict[str, str] = {name: value for name, value in values.items() if value is not None}
        self.unset: tuple[str, ...] = tuple(name for name, value in values.items() if value is None)
        self.notes: tuple[Note, ...] = notes(change, "change_note")
        """What the change cannot do as asked."""

    def apply(self, env: MutableMapping[str, str] | None = None) -> None:
        """Makes the change in `env`, or else in `os.environ`. A runtime that has started will not see it."""
        env = os.environ if env is None else env
        env.update(self.set)
        for name in self.unset:
            env.pop(name, None)


class Note(_Value):
    """A mistake in a mask, an assumption, or a fact worth knowing."""

    def __init__(self, note: Handle) -> None:
        fix = part_of(note, "note_fix")
        self.code: str = text("note_code", note) or ""
        """The kind of note, such as "double-filter". Codes are stable."""
        self.severity: str = _SEVERITIES[checked("note_severity", note)]
        """One of info, warning and error."""
        self.variable: str | None = text("note_variable", note)
        self.message: str = text("note_message", note) or ""
        self.fix: Change | None = Change(fix) if fix else None
        """A change that, applied alone, gives what the user most plainly meant."""

    def __str__(self) -> str:
        return f"{self.severity}[{self.code}]: {self.message}"


def notes(owner: Handle, name: str) -> tuple[Note, ...]:
    return tuple(Note(note) for note in sequence(lambda at: part_of(owner, name, at)))


class Pick(_Value):
    """A rank's devices, CPUs and memory, and the rank's place in its job."""

    def __init__(self, gpus: Handle, pick: Handle) -> None:
        ordinals = sequence(lambda at: number("pick_device", pick, at))
        self._handle = pick
        self.devices: tuple[Device, ...] = tuple(Device(gpus, its, (pick, at)) for at, its in enumerate(ordinals))
        self.cpus: str | None = text("pick_cpus", pick)
        """The rank's share of the CPUs near its devices."""
        self.memory: tuple[int, ...] = sequence(lambda at: number("pick_memory", pick, at))
        """The NUMA nodes whose memory goes with those CPUs."""
        self.affinity: str | None = text("pick_affinity", pick)
        """The CPUs that the rank was bound to when it picked, or those of the option `cpus`."""
        self.host: str = text("pick_host", pick) or ""
        self.boot: str | None = text("pick_boot", pick)
        """The kernel's boot id, which is the same in all of a node's containers."""
        self.node_devices: int = checked("pick_node_devices", pick)
        """How many such devices the whole node has, hidden ones too."""
        self.launcher: str | None = text("pick_launcher", pick)
        self.local_rank: int = checked("pick_local_rank", pick)
        self.local_size: int | None = number("pick_local_size", pick)
        self.rank: int | None = number("pick_rank", pick)
        self.size: int | None = number("pick_size", pick)
        self.notes: tuple[Note, ...] = notes(pick, "pick_note")
        """The list's notes, then the pick's own."""

    @property
    def device(self) -> Device:
        """The device, or the first of several. A rank that asked for none gets an `IndexError`."""
        return self.devices[0]


class Plan(_Value):
    """What each of a node's ranks would get."""

    def __init__(self, gpus: Handle, plan: Handle) -> None:
        def nics(rank: int) -> tuple[str, ...]:
            return sequence(lambda at: text("plan_nic", plan, rank, at))

        picks = sequence(lambda rank: part_of(plan, "plan_pick", rank))
        self.picks: tuple[Pick, ...] = tuple(Pick(gpus, pick) for pick in picks)
        """One for each local rank, in order."""
        self.nics: tuple[tuple[str, ...], ...] = tuple(nics(rank) for rank in range(len(picks)))
        """For each local rank, the names of the NICs that it should use."""
        self.notes: tuple[Note, ...] = notes(plan, "plan_note")
