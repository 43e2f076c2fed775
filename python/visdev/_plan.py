"""The `Plan` class, which holds the picks of all the ranks on one node. `List.plan` creates plans."""

from __future__ import annotations

from . import _arguments as convert
from ._library import Handle, call, call_for_literal, call_for_text, collect, get_owned, get_string, reject_unpickled
from ._results import Note, Pick, PickedDevices, _Value, read_notes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    from ._words import Connection


class Plan(_Value):
    """The picks of all the ranks on one node.

    `List.plan` returns a plan, either for real ranks that have exchanged offers or as a preview.

    Attributes:
        picks: the `Pick` of each rank, indexed by local rank
        nics: the names of the NICs that each rank should use, indexed by local rank
        notes: the list's notes, followed by notes about the ranks and their NICs
    """

    def __init__(self, gpus: Handle, plan: Handle) -> None:
        def nics(rank: int) -> tuple[str, ...]:
            return collect(lambda position: get_string("plan_nic", plan, rank, position))

        picks = collect(lambda rank: get_owned(plan, "plan_pick", rank))
        devices = PickedDevices(gpus)
        self._handle = plan
        self.picks: tuple[Pick, ...] = tuple(Pick(pick, devices) for pick in picks)
        self.nics: tuple[tuple[str, ...], ...] = tuple(nics(rank) for rank in range(len(picks)))
        self.notes: tuple[Note, ...] = read_notes(plan, "plan_note")

    def find(self, rank: int) -> Pick | None:
        """Returns the pick of the rank that passed `rank` as `comm_rank` to `List.offer`.

        In a preview, the ranks are numbered from 0. Returns None if the rank is on another node, or if `rank` is
        negative, as MPI.PROC_NULL is.
        """
        reject_unpickled(self._handle)
        pick = get_owned(self._handle, "plan_find", convert.integer("rank", rank))
        return self.picks[call("pick_local_rank", pick)] if pick else None

    def link(self, local_rank: int, other_local_rank: int) -> Connection | None:
        """Returns how the first devices of two local ranks are connected, or None if either rank has no device.

        The result is "same", "nvlink" or "xgmi". If the devices have no such link, or the links cannot be read, the
        result is their PCI distance. From nearest to farthest, that is "PIX", "PXB", "PHB", "NODE" or "SYS".

        The first call reads the links. For NVIDIA GPUs it asks NVML in a child process, unless the list was created
        with `probe="never"`.
        """
        ranks = convert.integer("local_rank", local_rank), convert.integer("other_local_rank", other_local_rank)
        connection: Connection | None = call_for_literal("plan_link", self._handle, *ranks)
        return connection

    def topology_string(self, grid: Iterable[int]) -> str:
        """Returns a string that describes the process grid and each local rank's devices.

        For example, the grid [1, 1, 1, 4] with ranks on GPUs 0, 5, 3 and 6 gives ",topo=1x1x1x4,order=0:5:3:6". Use the
        string in the key of a tuning cache: two jobs get the same string only if they place their ranks in the same
        way.
        """
        return call_for_text("plan_topology_string", self._handle, *convert.integers("grid", grid))
