"""The GPUs that CUDA, HIP, ROCr, Level Zero or SYCL will show this process, without starting the runtime.

    for gpu in visdev.visible():
        print(gpu.ordinal, gpu.uuid)

`claim` reserves free GPUs for a block of code, so that the workers of a pool each get their own:

    with visdev.claim(wait=True) as pick:
        print(pick.device.uuid)

With no GPU at hand, try visdev.visible(node="example:nvidia").

visdev never starts a runtime in this process, so it is safe to call before a fork. A runtime that has to be asked is
started in a child process. A runtime that the program has already started is asked in place.
"""

from ._errors import Error
from ._library import text
from ._list import List, visible
from ._plan import Plan
from ._results import Change, Cpus, Device, Link, Note, Pick

__all__ = ["Change", "Cpus", "Device", "Error", "Link", "List", "Note", "Pick", "Plan", "claim", "visible"]
__version__ = text("version") or ""

del text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ._claim import claim
else:
    # `claim` is loaded on first use, since its module would add a tenth to the time of `import visdev`.
    def __getattr__(name):
        if name != "claim":
            raise AttributeError(f"module 'visdev' has no attribute {name!r}")
        from ._claim import claim

        return claim

    def __dir__():
        return sorted({*globals(), *__all__})


del TYPE_CHECKING
