"""Finds out which GPUs CUDA, HIP, ROCr, Level Zero or SYCL will show this process, without starting the runtime.

`visible` returns the GPUs as a `List` of `Device` objects:

    for gpu in visdev.visible():
        print(gpu.ordinal, gpu.uuid)

On a machine with no GPU, try `visdev.visible(node="example:nvidia")`.

`claim` reserves free GPUs for a block of code, so that each worker of a pool gets its own:

    with visdev.claim(wait=True) as pick:
        print(pick.device.uuid)

To place the ranks of an MPI job on GPUs, see `List.pick`, `List.offer` and `List.plan`. Failures raise `Error`.

Terms:
    mask: an environment variable that hides and reorders GPUs, such as CUDA_VISIBLE_DEVICES
    ordinal: a GPU's number in this process after the masks have been applied, as in "cuda:0"
    index: a card's position on the node, by PCI address, which is the same in every process
    pick: the devices, CPUs and memory that were chosen for one rank

visdev never starts a runtime in this process, so it is safe to call before a fork. When visdev has to ask a runtime, it
starts the runtime in a child process. If the program has already started the runtime, visdev asks it directly.
"""

# This package is a thin ctypes layer over the C library, whose interface is include/visdev.h. Start reading at
# `visible` in _list.py. Each module imports only those above it:
#
#   _words      the Literal types of string options and results, for type checkers
#   _errors     the exception classes
#   _library    loads the C library and calls its functions
#   _results    Device, Link, Change, Note and Pick
#   _arguments  checks the caller's arguments and converts them for C
#   _plan       Plan
#   _list       List and visible()
#   _claim      claim(), which runs the visdev tool as a child process
#
# A pickle records the module and name of each class, so moving or renaming a class breaks existing pickles.
#
# No module imports `typing`, `dataclasses` or similar modules at run time, because each takes about as long to import
# as Python takes to start. That is why the modules define their own TYPE_CHECKING, which type checkers treat as true.

from ._errors import Error
from ._library import get_string
from ._list import List, visible
from ._plan import Plan
from ._results import Change, Cpus, Device, Link, Note, Pick

__all__ = ["Change", "Cpus", "Device", "Error", "Link", "List", "Note", "Pick", "Plan", "claim", "visible"]
__version__ = get_string("version") or ""

del get_string

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ._claim import claim
else:
    # `claim` is imported on first use, because its module would make `import visdev` about 10% slower.
    def __getattr__(name):
        if name != "claim":
            raise AttributeError(f"module 'visdev' has no attribute {name!r}")
        from ._claim import claim

        return claim

    def __dir__():
        return sorted({*globals(), *__all__})


del TYPE_CHECKING
