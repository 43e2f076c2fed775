"""The package's main entry point, `visible`, and the `List` of GPUs that it returns."""

from __future__ import annotations

import ctypes
import os

from . import _arguments as convert
from ._errors import WrongType, WrongValue, wrong_type
from ._library import Handle, call, call_for_handle, call_for_text, get_literal, getenv
from ._plan import Plan
from ._results import Change, Device, Link, Note, Pick, PickedDevices, read_notes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping

    from ._arguments import Selector, Selectors
    from ._words import Bind, Certainty, Layer, Policy, Probe, Runtime, RuntimeChoice, Source, Startup

# Both tuples are indexed by the values of the matching constants in visdev.h.
_CERTAINTIES: tuple[Certainty, ...] = ("exact", "assumed", "unknown")
_STARTUPS: tuple[Startup, ...] = ("ok", "fails")


class List(tuple[Device, ...]):
    """The devices that one runtime will show, as a tuple indexed by ordinal. Call `visible` to get one.

    Several methods take a selector, which identifies devices. A selector is an ordinal, a `Device`, or one of these
    strings: "index:N" or "index:N.PART", a key, a PCI address, a UUID, a device file, or "name:REGEX". Where a method
    takes several selectors, pass a sequence of them, or one string such as "0-2,GPU-8932".

    Attributes:
        runtime: the runtime that the list is for, such as "cuda"; None if the node has no sign of a GPU
        source: where the list came from. This is "kernel" for a prediction from the kernel's files, "runtime" if the
            real runtime was asked, or "file" for a node file.
        certainty: one of "exact", "assumed" or "unknown". For an assumed list, a note describes the assumption.
            An unknown list is only a guess, so lookups and picks on it fail.
        startup: either "ok", or "fails" if the runtime will abort or fail when it starts
        notes: mistakes in the masks, assumptions and other information, with the most severe first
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

    # This override only improves the error message. It is hidden from type checkers, so they use tuple's signature.
    if not TYPE_CHECKING:

        def __getitem__(self, ordinal):
            try:
                return super().__getitem__(ordinal)
            except IndexError:
                raise IndexError(f"there is no ordinal {ordinal}: the count is {len(self)}") from None

    def explain(self) -> str:
        """Returns the text that `visdev explain` prints: what each mask does, and why any GPU is missing."""
        return call_for_text("explain", self._handle)

    def find(self, selector: Selector) -> Device:
        """Returns the device that `selector` matches. Raises a LookupError unless exactly one device matches."""
        return self[call("find", self._handle, convert.selector("selector", selector))]

    def links(self, device: Selector) -> tuple[Link, ...] | None:
        """Returns a device's NVLink or xGMI links to the other devices in the list, or None if they are unknown.

        The first call reads the links. For NVIDIA GPUs it asks NVML in a child process, unless the list was created
        with `probe="never"`.
        """
        ordinal = self.find(device).ordinal
        if call("peer_count", self._handle, ordinal) < 0:
            return None
        links = (Link(self._handle, ordinal, peer) for peer in range(len(self)))
        return tuple(link for link in links if link.kind)

    def topology_string(self, grid: Iterable[int]) -> str:
        """Returns a string that describes the process grid and the order of the devices, for a tuning cache.

        An example is ",topo=1x1x2x2,order=3:1:0.1". Each device appears as its index, or as index.part.
        """
        return call_for_text("topology_string", self._handle, *convert.integers("grid", grid))

    def quda_topology_string(self, grid: Iterable[int]) -> str:
        """Returns exactly the topology string that QUDA would build, such as ",topo=1122,order=102"."""
        return call_for_text("quda_topology_string", self._handle, *convert.integers("grid", grid))

    def narrow(self, ordinals: Selectors) -> Change:
        """Returns the simplest masks that make only the selected devices visible, in the given order.

        `ordinals` can be any selectors. For example, to hide all but the first two GPUs:

            gpus.narrow(gpus[:2]).apply()
        """
        chosen: list[object] = []
        for selector in convert.selectors("ordinals", ordinals):
            if hasattr(selector, "__index__"):
                chosen.append(selector)
            else:
                chosen += self._find_ordinals(convert.selector("a selector", selector))
        return Change(call_for_handle("narrow", "change_free", self._handle, *convert.integers("ordinals", chosen)))

    def _find_ordinals(self, selectors: bytes) -> list[int]:
        """Returns the ordinals that match a comma-separated list of selectors and ranges."""
        ordinals = (ctypes.c_int * call("find_list", self._handle, selectors, None, 0))()
        call("find_list", self._handle, selectors, ordinals, len(ordinals))
        return list(ordinals)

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
        """Chooses this rank's devices, CPUs and memory. Nothing is bound or reserved: see `bind` and `visdev.claim`.

        Most options match the flags of `visdev run`.

        Args:
            policy: how ranks are assigned to devices. The default is "round-robin", or "closest" if the ranks know
                each other's CPUs and only that policy gives them nearby GPUs.
            devices: selectors for the devices to choose from; by default, all visible devices
            devices_per_rank: how many devices the rank gets, which may be 0. The default is 1, or the number that
                Slurm gives each task.
            share: whether ranks may share a device. If not, too few devices raise an `Error` of the kind "refused".
            local_rank: the rank's number on its node; by default, read from the launcher's variables
            local_size: the number of ranks on the node; by default, read from the launcher's variables unless
                `local_rank` is given
            comm_rank: the rank's number for `Plan.find`; by default, the launcher's rank, or else the local rank
            offers: the offers of all the ranks on the node; see `offer`. Without offers, the rank decides alone.
            cpus: the CPUs that the rank runs on, such as "0-7,64-71"; by default, the calling thread's affinity
            bind: the value that will be passed to the `bind` method as `how`. With "only", the rank may get a tile or
                a MIG instance that becomes visible only under the rank's new mask.
            cores_per_rank: how many cores the rank gets; by default, its whole share
            no_smt: keep only one hardware thread of each core
            hbm: use the memory of the nearest NUMA node that has no CPUs
        """
        lines = convert.offers("offers", offers)
        options = convert.options(lines, policy=policy, devices=devices, devices_per_rank=devices_per_rank, share=share,
                                  local_rank=local_rank, local_size=local_size, comm_rank=comm_rank, cpus=cpus,
                                  bind=bind, cores_per_rank=cores_per_rank, no_smt=no_smt, hbm=hbm)
        return Pick(call_for_handle("pick_open", "pick_close", self._handle, options), PickedDevices(self._handle))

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
        """Returns one line of text that describes this rank's devices and CPUs to the other ranks on its node.

        Ranks that exchange offers are placed together, even if each has a different mask. Gather the offers in the
        order of the local ranks, and pass them to `pick` or `plan` with the same options as here. With mpi4py, where
        `node` is the communicator of the ranks on one node:

            numbers = dict(local_rank=node.rank, local_size=node.size, comm_rank=comm.rank)
            offers = node.allgather(gpus.offer(**numbers))
            plan = gpus.plan(offers=offers, **numbers)

        A rank that fails to make an offer must still take part in the exchange, and send "failed: CAUSE" or "". `pick`
        and `plan` then raise an `Error` of the kind "refused" on the other ranks.

        `pick` describes the options. `local_rank` and `local_size` count only the ranks that exchange offers.
        """
        options = convert.options(policy=policy, devices=devices, devices_per_rank=devices_per_rank, share=share,
                                  local_rank=local_rank, local_size=local_size, comm_rank=comm_rank, cpus=cpus,
                                  bind=bind, cores_per_rank=cores_per_rank, no_smt=no_smt, hbm=hbm)
        return call_for_text("offer", self._handle, options)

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
        """Returns the picks of all the ranks on one node. `pick` describes the options.

        With `offers`, the plan is for the real ranks that made the offers, and `ranks` may be left out. See `offer`.

        Without `offers`, the plan is a preview of what each of `ranks` ranks would get if they all saw this list.
        `local_rank`, `local_size` and `comm_rank` then have no effect.
        """
        lines = convert.offers("offers", offers)
        if ranks is None:
            if lines is None:
                raise WrongType("plan needs a number of ranks, or the ranks' offers")
            ranks = len(lines)
        options = convert.options(lines, policy=policy, devices=devices, devices_per_rank=devices_per_rank, share=share,
                                  local_rank=local_rank, local_size=local_size, comm_rank=comm_rank, cpus=cpus,
                                  bind=bind, cores_per_rank=cores_per_rank, no_smt=no_smt, hbm=hbm)
        plan = call_for_handle("plan_open", "plan_close", self._handle, options, convert.integer("ranks", ranks))
        return Plan(self._handle, plan)

    def bind(self, pick: Pick, how: Bind = "only") -> Change:
        """Returns the environment variables that `visdev run --bind HOW` would set for a pick from this list.

        Call `apply` on the result before the runtime starts. `how` is one of:

            "only": make only the rank's devices visible
            "none": leave the masks unchanged
            "first": put the rank's devices before the others
            "rank": put the device of local rank r at ordinal r
        """
        change = call_for_handle("bind", "change_free", self._handle, _handle_of(pick), convert.string("how", how))
        return Change(change)

    def bind_nic(self, pick: Pick) -> Change:
        """Returns the environment variables that `visdev run --nic` would add, which select NICs for the pick."""
        return Change(call_for_handle("bind_nic", "change_free", self._handle, _handle_of(pick)))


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
    """Returns the GPUs that this process will see.

    A node with no GPU, or a malformed mask, does not raise an error. Check the list's `certainty` and `notes`.

    Args:
        env: environment variables to use instead of this process's own, to find out what another process would see
        runtime: the runtime to predict; by default, $VISDEV_RUNTIME or else "auto"
        root: a directory to read /sys, /proc and /dev from, instead of /; by default, $VISDEV_ROOT
        node: a file from `visdev capture` to use instead of this machine, or one of the invented nodes
            "example:nvidia", "example:amd" and "example:intel"
        probe: when to ask the real runtime. The default is $VISDEV_PROBE or else "auto", which asks when the kernel's
            files do not determine the list. With `root` or `node`, the default is "never".
        probe_timeout: how many seconds the runtime may take to answer; by default, $VISDEV_PROBE_TIMEOUT or else 15
        nic_filter: a regular expression for the names of the NICs to use; by default, the kind of NIC with the most
            bandwidth is used
        layer: on AMD, whether `List.narrow` and `List.bind` write ROCr's mask ("rocr") or HIP's mask ("hip")

    If the runtime has already started in this process, for example because PyTorch has used a GPU, the list comes from
    that runtime. A mask that was changed after the start does not affect the list, and gives the warning
    "runtime-started". This does not apply with `env`, `node` or `probe="never"`.
    """
    check_probe(probe)
    # Override VISDEV_PROBE=in-process, because this package never starts a runtime in the calling process.
    if probe is None and env is None and node is None and _is_in_process(getenv("VISDEV_PROBE")):
        probe = "auto"
    options = convert.options(runtime=runtime, root=root, node=node, probe=probe, probe_timeout=probe_timeout,
                              nic_filter=nic_filter, layer=layer, helper=bundled_tool())
    # Without `env`, the library reads the environment itself, in a single call that no other Python thread can
    # interrupt.
    if env is not None:
        call("options_set_env", options, convert.environment(env))
    handle = call_for_handle("open", "close", options)
    gpus = List(Device(handle, ordinal) for ordinal in range(call("count", handle)))
    gpus._handle = handle
    gpus.runtime = get_literal("runtime", handle)
    gpus.source = get_literal("source", handle)
    gpus.certainty = _CERTAINTIES[call("certainty", handle)]
    gpus.startup = _STARTUPS[call("startup", handle)]
    gpus.notes = read_notes(handle, "list_note")
    return gpus


def check_probe(probe: object) -> None:
    """Rejects the probe mode "in-process", which the C library accepts but this package does not."""
    if _is_in_process(probe):
        raise WrongValue("the probe mode in-process would start a runtime in this process; use auto")


def _is_in_process(probe: object) -> bool:
    return isinstance(probe, (str, bytes)) and os.fsdecode(probe).strip().lower().replace("_", "-") == "in-process"


def bundled_tool() -> str | None:
    """Returns the path of the visdev program that was installed with this package, or None if it is missing.

    pip installs the program in PREFIX/bin, and this package in PREFIX/lib/python3.N/site-packages.
    """
    tool = os.path.normpath(os.path.join(__file__, *[os.pardir] * 5, "bin", "visdev"))
    return tool if os.path.exists(tool) else None
