"""The plan of a node: every local rank's pick, and the links between the ranks' devices."""

from __future__ import annotations

from . import _arguments as convert
from ._library import Handle, checked, checked_word, part_of, require_alive, sequence, text, written
from ._results import Note, Pick, PickedDevices, _Value, notes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    from ._words import Connection


class Plan(_Value):
    """The picks of all the ranks of a node. `List.plan` makes it, from real ranks' offers or as a preview.

    Attributes:
        picks: one for each local rank, in order
        nics: for each local rank, the names of the NICs that it should use
        notes: the list's notes, then those on the ranks and on their NICs
    """

    def __init__(self, gpus: Handle, plan: Handle) -> None:
        def nics(rank: int) -> tuple[str, ...]:
            return sequence(lambda at: text("plan_nic", plan, rank, at))

        picks = sequence(lambda rank: part_of(plan, "plan_pick", rank))
        devices = PickedDevices(gpus)
        self._handle = plan
        self.picks: tuple[Pick, ...] = tuple(Pick(pick, devices) for pick in picks)
        self.nics: tuple[tuple[str, ...], ...] = tuple(nics(rank) for rank in range(len(picks)))
        self.notes: tuple[Note, ...] = notes(plan, "plan_note")

    def find(self, rank: int) -> Pick | None:
        """The pick of the rank that made its offer with this `comm_rank`. A preview numbers its ranks from 0.

        None if that rank is on another node, or is negative, as MPI.PROC_NULL is.
        """
        require_alive(self._handle)
        found = part_of(self._handle, "plan_find", convert.integer("rank", rank))
        return self.picks[checked("pick_local_rank", found)] if found else None

    def link(self, local_rank: int, other_local_rank: int) -> Connection | None:
        """How the first devices of two local ranks are connected, or None if one of the ranks has no device.

        The result is "same", "nvlink" or "xgmi", or else the devices' distance on PCI, nearest first: "PIX", "PXB",
        "PHB", "NODE" or "SYS". The first call reads the links. For NVIDIA's GPUs it asks NVML in a child process,
        unless the list was made with `probe="never"`. Where the links cannot be read, the result is the distance.
        """
        ranks = convert.integer("local_rank", local_rank), convert.integer("other_local_rank", other_local_rank)
        connection: Connection | None = checked_word("plan_link", self._handle, *ranks)
        return connection

    def topology_string(self, grid: Iterable[int]) -> str:
        """The process grid and the ranks' devices by local rank, as in ",topo=1x1x1x4,order=0:5:3:6".

        Use it in the key of a tuning cache: two jobs get the same string only if they place their ranks alike.
        """
        return written("plan_topology_string", self._handle, *convert.integers("grid", grid))
