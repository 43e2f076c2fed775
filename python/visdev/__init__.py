"""The GPUs that CUDA, HIP, ROCr, Level Zero or SYCL will show this process, without starting the runtime.

    for gpu in visdev.visible():
        print(gpu.ordinal, gpu.uuid)

A runtime that has to be asked is started in a child process, so it is safe to call this before a fork.
"""

from ._library import Error, text
from ._list import List, visible
from ._results import Change, Device, Link, Note, Pick, Plan

__all__ = ["Change", "Device", "Error", "Link", "List", "Note", "Pick", "Plan", "visible"]
__version__ = text("version") or ""

del text
