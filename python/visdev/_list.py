"""The list of visible GPUs, and what it can be asked."""

from __future__ import annotations

import os

from ._library import Error, Handle, c_int, c_ints, c_string, checked, made, options, set_env, text, written
from ._results import Change, Device, Link, Note, Pick, Plan, notes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping

_CERTAINTIES = ("exact", "assumed", "unknown")
_STARTUPS = ("ok", "fails")


class List(tuple[Device, ...]):
    """The devices that one runtime will show, in the order of their ordinals. `visible` makes it."""

    _handle: Handle
    runtime: str | None
    """Whose view this is. There is none if the node has no sign of a GPU."""
    source: str
    """This is "kernel" for a prediction, or "runtime" if the real runtime was asked."""
    certainty: str
    """One of exact, assumed and unknown. An unknown list is only a guess, and look-ups and picks fail on it."""
    startup: str
    """This is "ok", or "fails" if the runtime's start-up aborts or breaks."""
    notes: tuple[Note, ...]
    """Mistakes, assumptions and remarks, the gravest first."""

    if not TYPE_CHECKING:

        def __getitem__(self, ordinal):
            try:
                return super().__getitem__(ordinal)
            except IndexError:
                raise IndexError(f"there is no ordinal {ordinal}: the count is {len(self)}") from None

    def explain(self) -> str:
        """The text of `visdev explain`."""
        return written("explain", self._handle)

    def find(self, selector: str) -> Device:
        """The one device that an ordinal, "index:N[.P]", a key, a PCI address, a UUID or "name:REGEX" names."""
        return self[checked("find", self._handle, c_string(selector))]

    def links(self, ordinal: int) -> tuple[Link, ...] | None:
        """A device's links to the others, or None if they are not known. The first call reads them, or asks NVML."""
        if checked("peer_count", self._handle, c_int(ordinal)) < 0:
            return None
        links = (Link(self._handle, ordinal, peer) for peer in range(len(self)))
        return tuple(link for link in links if link.kind)

    def topology_string(self, grid: Iterable[int]) -> str:
        """The process grid and the order of the devices, as in ",topo=1x1x2x2,order=3:1:0.1"."""
        return written("topology_string", self._handle, *c_ints(grid))

    def quda_topology_string(self, grid: Iterable[int]) -> str:
        """QUDA's own string, byte for byte, as in ",topo=1122,order=102"."""
        return written("quda_topology_string", self._handle, *c_ints(grid))

    def narrow(self, ordinals: Iterable[int]) -> Change:
        """The plainest environment that shows just these devices, in this order."""
        return Change(made("narrow", "change_free", self._handle, *c_ints(ordinals)))

    def pick(
        self,
        *,
        policy: str | None = None,
        devices: str | None = None,
        devices_per_rank: int | None = None,
        share: bool = False,
        local_rank: int | None = None,
        local_size: int | None = None,
        cpus: str | None = None,
        bind: str | None = None,
        cores_per_rank: int | None = None,
        no_smt: bool = False,
        hbm: bool = False,
    ) -> Pick:
        """Chooses this rank's devices. The options are the flags of `visdev run`.

        With `bind="only"` the rank may get a tile or an instance that only its own mask will show.
        """
        given = options(policy=policy, devices=devices, devices_per_rank=devices_per_rank, share=share,
                        local_rank=local_rank, local_size=local_size, cpus=cpus, bind=bind,
                        cores_per_rank=cores_per_rank, no_smt=no_smt, hbm=hbm)
        return Pick(self._handle, made("pick_open", "pick_close", self._handle, given))

    def plan(
        self,
        ranks: int,
        *,
        policy: str | None = None,
        devices: str | None = None,
        devices_per_rank: int | None = None,
        share: bool = False,
        cpus: str | None = None,
        bind: str | None = None,
        cores_per_rank: int | None = None,
        no_smt: bool = False,
        hbm: bool = False,
    ) -> Plan:
        """What each of so many ranks would get if all saw this list. The options are those of `pick`."""
        given = options(policy=policy, devices=devices, devices_per_rank=devices_per_rank, share=share, cpus=cpus,
                        bind=bind, cores_per_rank=cores_per_rank, no_smt=no_smt, hbm=hbm)
        return Plan(self._handle, made("plan_open", "plan_close", self._handle, given, c_int(ranks)))

    def bind(self, pick: Pick, how: str = "only") -> Change:
        """The variables that `visdev run --bind HOW` sets for a pick from this list."""
        return Change(made("bind", "change_free", self._handle, pick._handle, c_string(how)))

    def bind_nic(self, pick: Pick) -> Change:
        """The variables that `visdev run --nic` adds."""
        return Change(made("bind_nic", "change_free", self._handle, pick._handle))


def visible(
    *,
    env: Mapping[str, str] | None = None,
    runtime: str | None = None,
    root: str | os.PathLike[str] | None = None,
    probe: str | None = None,
    probe_timeout: float | None = None,
    nic_filter: str | None = None,
    layer: str | None = None,
) -> List:
    """The GPUs that this process will see, or with `env` one that has those variables in place of its own.

    The other options are the tool's flags. A node with no GPU, or a malformed mask, is no failure: look at the list's
    certainty and notes.
    """
    if probe == "in-process":
        raise Error("the probe mode in-process would start a runtime in this process; use auto")
    given = options(runtime=runtime, root=None if root is None else os.fsdecode(root), probe=probe,
                    probe_timeout=probe_timeout, nic_filter=nic_filter, layer=layer)
    set_env(given, env)
    handle = made("open", "close", given)
    gpus = List(Device(handle, ordinal) for ordinal in range(checked("count", handle)))
    gpus._handle = handle
    gpus.runtime = text("runtime", handle)
    gpus.source = text("source", handle) or ""
    gpus.certainty = _CERTAINTIES[checked("certainty", handle)]
    gpus.startup = _STARTUPS[checked("startup", handle)]
    gpus.notes = notes(handle, "list_note")
    return gpus
