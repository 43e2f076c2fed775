"""Shows a process pool that runs each task on a GPU of its own.

There are more tasks than GPUs, so some tasks wait. The claims are recorded in the same place as those of `visdev run`,
so several such pools can run on one node at the same time.
"""

import multiprocessing
import time

import visdev


def work(task: int) -> str:
    with visdev.claim(wait=True) as pick:
        # Start the GPU library here, inside the block. The library then sees only the claimed GPU, as `pick.ordinal`.
        time.sleep(0.2)
        return f"task {task} ran on {pick.device.uuid}"


if __name__ == "__main__":
    count = len(visdev.visible())
    if count == 0:
        raise SystemExit("no GPU is visible; `visdev explain` says why")
    # A runtime cannot change its GPUs after it has started. maxtasksperchild=1 gives each task a new process, which can
    # take any free GPU.
    with multiprocessing.Pool(count, maxtasksperchild=1) as pool:
        for result in pool.imap(work, range(3 * count)):
            print(result)
