"""The Literal types that list the valid strings for options and results.

The other modules import this one only for type checkers, because importing `typing` is slow.
"""

from typing import Literal

Bind = Literal["only", "none", "first", "rank"]
Certainty = Literal["exact", "assumed", "unknown"]
Connection = Literal["same", "nvlink", "xgmi", "PIX", "PXB", "PHB", "NODE", "SYS"]
ErrorKind = Literal["argument", "input", "unknown-list", "not-found", "ambiguous", "refused", "unsupported", "internal"]
Launcher = Literal["torchrun", "deepspeed", "open-mpi", "mvapich2", "mvapich", "hydra", "jsrun", "pals", "cray-pmi",
                   "flux", "slurm"]
Layer = Literal["rocr", "hip"]
LinkKind = Literal["nvlink", "xgmi"]
Policy = Literal["round-robin", "block", "closest", "spread", "kokkos"]
Probe = Literal["auto", "always", "never"]
Runtime = Literal["cuda", "hip", "rocr", "level-zero", "opencl", "sycl"]
RuntimeChoice = Literal[Runtime, "auto", "nvidia", "amd", "rocm", "intel"]
Severity = Literal["info", "warning", "error"]
Source = Literal["kernel", "runtime", "file"]
Startup = Literal["ok", "fails"]
Vendor = Literal["nvidia", "amd", "intel"]
