"""Shows how an mpi4py program that exchanges halos would set up its GPUs.

Each rank gets a GPU and finds the GPUs of its two neighbours in a ring. Rank 0 also prints the key under which the job
would look up its tuning results. The program works with no mask, with a different mask for each rank, and under `visdev
run`.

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
    """Describes how this rank reaches a neighbour. A real program would choose its transfer method here."""
    pick = plan.find(neighbour)
    if pick is None:
        return f"rank {neighbour} on another node"
    # pick.ordinal is the number of the neighbour's GPU in this process, which is the number that peer access needs.
    visibility = "hidden" if pick.ordinal is None else f"ordinal {pick.ordinal}"
    return f"rank {neighbour} gpu {pick.device.pci} {visibility} link {plan.link(own.local_rank, pick.local_rank)}"


def main() -> int:
    comm = MPI.COMM_WORLD
    try:
        plan = node_plan(comm)
    except visdev.Error as error:
        if comm.rank == 0:
            print(f"halo: {error}", file=sys.stderr)
        return 1
    key = comm.bcast(plan.topology_string([1, 1, 1, comm.size]))

    # A real program would now pass this pick's ordinal to torch.cuda.set_device or cupy.cuda.Device.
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
