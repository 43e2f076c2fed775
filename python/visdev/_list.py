"""The list of visible GPUs, and what it can be asked."""

from __future__ import annotations

import ctypes
import os

from . import _arguments as convert
from ._errors import WrongType, WrongValue, wrong_type
from ._library import Handle, checked, getenv, made, word, written
from ._plan import Plan
from ._results import Change, Device, Link, Note, Pick, PickedDevices, notes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping

    from ._arguments import Selector, Selectors
    from ._words import Bind, Certainty, Layer, Policy, Probe, Runtime, RuntimeChoice, Source, Startup

_CERTAINTIES: tuple[Certainty, ...] = ("exact", "assumed", "unknown")
_STARTUPS: tuple[Startup, ...] = ("ok", "fails")


class List(tuple[Device, ...]):
    """The devices that one runtime will show, in the order of their ordinals. `visible` makes it.

    A selector is an ordinal, a Device, or a string: "index:N[.P]", a key, a PCI address, a UUID, a device node or
    "name:REGEX". Where several are taken, give a sequence of those, or one string such as "0-2,GPU-8932".

    Attributes:
        runtime: whose view this is; None if the node has no sign of a GPU
        source: kernel for a prediction, runtime if the real runtime was asked, or file for a node file
        certainty: exact, assumed or unknown; an unknown list is only a guess, and look-ups and picks fail on it
        startup: ok, or fails if the runtime's start-up aborts or breaks
        notes: mistakes, assumptions and remarks, the most severe first
    """

    _handle = Handle(None)
    runtime: Runtime | None = None
    source: Source = "kernel"
    certainty: Certainty = "unknown"
    startup: Startup = "ok"
    notes: tuple[Note, ...] = ()

    def __repr__(self) -> str:
        warnings = [str(note) for note in self.notes if note.severity != "info"]
        devices = "".join(f"\n    {device!r}," for device in self) + "\n" * bool(self)
        return f"List([{devices}], runtime={self.runtime!r}, certainty={self.certainty!r}, warnings={warnings!r})"

    if not TYPE_CHECKING:

        def __getitem__(self, ordinal):
            try:
                return super().__getitem__(ordinal)
            except IndexError:
                raise IndexError(f"there is no ordinal {ordinal}: the count is {len(self)}") from None

    def explain(self) -> str:
        """The text of `visdev explain`."""
        return written("explain", self._handle)

    def find(self, selector: Selector) -> Device:
        """The one device that the selector names."""
        return self[checked("find", self._handle, convert.selector("selector", selector))]

    def links(self, device: Selector) -> tuple[Link, ...] | None:
        """A device's links to the others, or None if they are not known. The first call reads them, or asks NVML."""
        ordinal = self.find(device).ordinal
        if checked("peer_count", self._handle, ordinal) < 0:
            return None
        links = (Link(self._handle, ordinal, peer) for peer in range(len(self)))
        return tuple(link for link in links if link.kind)

    def topology_string(self, grid: Iterable[int]) -> str:
        """The process grid and the order of the devices, as in ",topo=1x1x2x2,order=3:1:0.1"."""
        return written("topology_string", self._handle, *convert.integers("grid", grid))

    def quda_topology_string(self, grid: Iterable[int]) -> str:
        """QUDA's own string, byte for byte, as in ",topo=1122,order=102"."""
        return written("quda_topology_string", self._handle, *convert.integers("grid", grid))

    def narrow(self, ordinals: Selectors) -> Change:
        """The plainest environment that shows just the devices that these selectors name, in their order."""
        chosen: list[object] = []
        for each in convert.selectors("ordinals", ordinals):
            if hasattr(each, "__index__"):
                chosen.append(each)
            else:
                chosen += self._named_by(convert.selector("a selector", each))
        return Change(made("narrow", "change_free", self._handle, *convert.integers("ordinals", chosen)))

    def _named_by(self, selectors: bytes) -> list[int]:
        found = (ctypes.c_int * checked("find_list", self._handle, selectors, None, 0))()
        checked("find_list", self._handle, selectors, found, len(found))
        return list(found)

    def pick(
        self,
        *,
        policy: Policy | None = None,
        devices: Selectors | None = None,
        devices_per_rank: int | None = None,
        share: bool = False,
        local_rank: int | None = None,
        local_size: int | None = None,
        comm_rank: int | None = None,
        offers: Iterable[str] | None = None,
        cpus: str | Iterable[int] | None = None,
        bind: Bind | None = None,
        cores_per_rank: int | None = None,
        no_smt: bool = False,
        hbm: bool = False,
    ) -> Pick:
        """Chooses this rank's devices. The options are the flags of `visdev run`, and those that `offer` describes.

        With `bind="only"` the rank may get a tile or an instance that only its own mask will show.
        """
        lines = convert.offers("offers", offers)
        given = convert.options(lines, policy=policy, devices=devices, devices_per_rank=devices_per_rank, share=share,
                                local_rank=local_rank, local_size=local_size, comm_rank=comm_rank, cpus=cpus, bind=bind,
                                cores_per_rank=cores_per_rank, no_smt=no_smt, hbm=hbm)
        return Pick(made("pick_open", "pick_close", self._handle, given), PickedDevices(self._handle))

    def offer(
        self,
        *,
        policy: Policy | None = None,
        devices: Selectors | None = None,
        devices_per_rank: int | None = None,
        share: bool = False,
        local_rank: int | None = None,
        local_size: int | None = None,
        comm_rank: int | None = None,
        cpus: str | Iterable[int] | None = None,
        bind: Bind | None = None,
        cores_per_rank: int | None = None,
        no_smt: bool = False,
        hbm: bool = False,
    ) -> str:
        """One line that tells the node's other ranks what this rank can take. The options are those of `pick`.

        Gather the offers of a node's ranks in the order of their local ranks, and pass them as `offers` to `pick` or
        `plan`, together with the options that were given here. The ranks are then placed together, whatever masks each
        has. A rank that has no offer must still take part: it sends "failed: CAUSE" or "", and the others are refused.

        `local_rank` and `local_size` are the rank's place among those that exchange offers, and `comm_rank` is its
        number for `Plan.find`. All three default to the launcher's numbers.
        """
        given = convert.options(policy=policy, devices=devices, devices_per_rank=devices_per_rank, share=share,
                                local_rank=local_rank, local_size=local_size, comm_rank=comm_rank, cpus=cpus, bind=bind,
                                cores_per_rank=cores_per_rank, no_smt=no_smt, hbm=hbm)
        return written("offer", self._handle, given)

    def plan(
        self,
        ranks: int | None = None,
        *,
        policy: Policy | None = None,
        devices: Selectors | None = None,
        devices_per_rank: int | None = None,
        share: bool = False,
        local_rank: int | None = None,
        local_size: int | None = None,
        comm_rank: int | None = None,
        offers: Iterable[str] | None = None,
        cpus: str | Iterable[int] | None = None,
        bind: Bind | None = None,
        cores_per_rank: int | None = None,
        no_smt: bool = False,
        hbm: bool = False,
    ) -> Plan:
        """The picks of all the ranks of a node. The options are those of `pick`.

        With `offers` these are the real ranks, and `ranks` may be left out; see `offer`. Otherwise the plan is a
        preview of what each of `ranks` ranks would get if all saw this list, and `local_rank`, `local_size` and
        `comm_rank` have no effect.
        """
        lines = convert.offers("offers", offers)
        if ranks is None:
            if lines is None:
                raise WrongType("plan needs a number of ranks, or the ranks' offers")
            ranks = len(lines)
        given = convert.options(lines, policy=policy, devices=devices, devices_per_rank=devices_per_rank, share=share,
                                local_rank=local_rank, local_size=local_size, comm_rank=comm_rank, cpus=cpus, bind=bind,
                                cores_per_rank=cores_per_rank, no_smt=no_smt, hbm=hbm)
        return Plan(self._handle, made("plan_open", "plan_close", self._handle, given, convert.integer("ranks", ranks)))

    def bind(self, pick: Pick, how: Bind = "only") -> Change:
        """The variables that `visdev run --bind HOW` sets for a pick from this list."""
        return Change(made("bind", "change_free", self._handle, _handle_of(pick), convert.string("how", how)))

    def bind_nic(self, pick: Pick) -> Change:
        """The variables that `visdev run --nic` adds."""
        return Change(made("bind_nic", "change_free", self._handle, _handle_of(pick)))


def _handle_of(pick: object) -> Handle:
    if not isinstance(pick, Pick):
        raise wrong_type("pick", "a Pick, as from pick() or plan()", pick)
    return pick._handle


def visible(
    *,
    env: Mapping[str, str] | None = None,
    runtime: RuntimeChoice | None = None,
    root: str | os.PathLike[str] | None = None,
    node: str | os.PathLike[str] | None = None,
    probe: Probe | None = None,
    probe_timeout: float | None = None,
    nic_filter: str | None = None,
    layer: Layer | None = None,
) -> List:
    """The GPUs that this process will see, or with `env` one that has those variables in place of its own.

    `node` is a file from `visdev capture`, or the invented "example:nvidia", "example:amd" or "example:intel". The
    other options are the tool's flags too. A node with no GPU, or a malformed mask, is no failure: look at the list's
    certainty and notes.

    If the runtime has already started in this process, as after PyTorch's first use of a GPU, the list is that
    runtime's own. A mask that was changed after the start does not alter it, and gives the warning "runtime-started".
    This does not apply with `env`, `node` or `probe="never"`.
    """
    check_probe(probe)
    if probe is None and env is None and node is None and _is_in_process(getenv("VISDEV_PROBE")):
        probe = "auto"
    given = convert.options(runtime=runtime, root=root, node=node, probe=probe, probe_timeout=probe_timeout,
                            nic_filter=nic_filter, layer=layer, helper=own_tool())
    # Otherwise the library reads the environment itself, in one call, which no other thread can interrupt.
    if env is not None:
        checked("options_set_env", given, convert.environment(env))
    handle = made("open", "close", given)
    gpus = List(Device(handle, ordinal) for ordinal in range(checked("count", handle)))
    gpus._handle = handle
    gpus.runtime = word("runtime", handle)
    gpus.source = word("source", handle)
    gpus.certainty = _CERTAINTIES[checked("certainty", handle)]
    gpus.startup = _STARTUPS[checked("startup", handle)]
    gpus.notes = notes(handle, "list_note")
    return gpus


def check_probe(probe: object) -> None:
    if _is_in_process(probe):
        raise WrongValue("the probe mode in-process would start a runtime in this process; use auto")


def _is_in_process(probe: object) -> bool:
    return isinstance(probe, (str, bytes)) and os.fsdecode(probe).strip().lower().replace("_", "-") == "in-process"


def own_tool() -> str | None:
    """pip puts it in PREFIX/bin, and this package in PREFIX/lib/python3.N/site-packages."""
    tool = os.path.normpath(os.path.join(__file__, *[os.pardir] * 5, "bin", "visdev"))
    return tool if os.path.exists(tool) else None
