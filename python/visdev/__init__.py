"""The GPUs that CUDA, HIP, ROCr, Level Zero or SYCL will show this process, without starting the runtime.

    for gpu in visdev.visible():
        print(gpu.ordinal, gpu.uuid)

With no GPU at hand, try visdev.visible(node="example:nvidia").

visdev never starts a runtime in this process, so it is safe to call before a fork. A runtime that has to be asked is
started in a child process. A runtime that the program has already started is asked in place.
"""

from ._errors import Error
from ._library import text
from ._list import List, visible
from ._plan import Plan
from ._results import Change, Cpus, Device, Link, Note, Pick

__all__ = ["Change", "Cpus", "Device", "Error", "Link", "List", "Note", "Pick", "Plan", "visible"]
__version__ = text("version") or ""

del text
