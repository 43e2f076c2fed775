"""The start-up of a halo exchange with mpi4py.

Each rank gets a GPU, finds those of its two neighbours in a ring, and prints the key under which the job would look up
its tuning results. It works with no mask, with a mask for each rank, and under `visdev run`.

    mpirun -n 4 python halo.py
"""

import sys

import visdev
from mpi4py import MPI


def node_plan(comm: MPI.Intracomm) -> visdev.Plan:
    """Places the ranks of `comm`, and returns the plan of the caller's node. Raises on all ranks or on none."""
    node = comm.Split_type(MPI.COMM_TYPE_SHARED)
    failure = None
    try:
        gpus = visdev.visible()
        offer = gpus.offer(local_rank=node.rank, local_size=node.size, comm_rank=comm.rank)
    except visdev.Error as error:
        offer, failure = "", error  # This rank still takes part, so that no rank is left waiting.
    offers = node.allgather(offer)
    if all(offers):
        try:
            plan = gpus.plan(offers=offers, local_rank=node.rank, local_size=node.size, comm_rank=comm.rank)
        except visdev.Error as error:
            failure = error
    node.Free()

    # The other nodes know nothing of a failure yet. The lowest rank that failed tells every rank.
    lowest = comm.allreduce(comm.rank if failure else comm.size, op=MPI.MIN)
    if lowest < comm.size:
        host, cause = comm.bcast((MPI.Get_processor_name(), failure), root=lowest)
        raise visdev.Error(f"rank {lowest} on {host}: {cause}", cause.kind)
    return plan


def describe(plan: visdev.Plan, own: visdev.Pick, neighbour: int) -> str:
    """Says how this rank reaches a neighbour. A real program would choose its transfer method here."""
    pick = plan.find(neighbour)
    if pick is None:
        return f"rank {neighbour} on another node"
    # This is the neighbour's GPU in this process's own numbering, which is what peer access takes.
    seen = "hidden" if pick.ordinal is None else f"ordinal {pick.ordinal}"
    return f"rank {neighbour} gpu {pick.device.pci} {seen} link {plan.link(own.local_rank, pick.local_rank)}"


def main() -> int:
    comm = MPI.COMM_WORLD
    try:
        plan = node_plan(comm)
    except visdev.Error as error:
        if comm.rank == 0:
            print(f"halo: {error}", file=sys.stderr)
        return 1
    key = comm.bcast(plan.topology_string([1, 1, 1, comm.size]))

    # A real program now calls torch.cuda.set_device or cupy.cuda.Device with this pick's ordinal.
    own = plan.find(comm.rank)
    assert own is not None
    left, right = (describe(plan, own, (comm.rank + step) % comm.size) for step in (-1, 1))
    report = f"rank {comm.rank} gpu {own.device.pci} ordinal {own.ordinal} sharers {own.sharers}"
    report += f"; left: {left}; right: {right}\n"
    if comm.rank == 0:
        report += f"tuning key {key}\n"
    sys.stdout.write(report)  # One write, so that the launcher does not mix the ranks' lines.
    return 0


if __name__ == "__main__":
    sys.exit(main())
