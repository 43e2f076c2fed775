"""A pool that runs each task on a GPU of its own. There are more tasks than GPUs, so tasks queue.

The claims are in the same ledger as those of `visdev run`, so several such pools can run on a node at once.
"""

import multiprocessing
import time

import visdev


def work(task: int) -> str:
    with visdev.claim(wait=True) as pick:
        # Start the GPU library here, inside the block. It then sees the claimed GPU alone, as device `pick.ordinal`.
        time.sleep(0.2)
        return f"task {task} ran on {pick.device.uuid}"


if __name__ == "__main__":
    count = len(visdev.visible())
    if count == 0:
        raise SystemExit("no GPU is visible; `visdev explain` says why")
    # A runtime stays on the GPU that it started on, so each task gets a new process, which can take any free GPU.
    with multiprocessing.Pool(count, maxtasksperchild=1) as pool:
        for result in pool.imap(work, range(3 * count)):
            print(result)
