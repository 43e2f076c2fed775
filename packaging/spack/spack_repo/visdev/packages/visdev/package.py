# SPDX-License-Identifier: MIT OR Apache-2.0

import os

from spack.package import EnvironmentModifications, Executable, conflicts, depends_on, join_path, license, version
from spack_repo.builtin.build_systems.makefile import MakefilePackage


class Visdev(MakefilePackage):
    """The GPUs that CUDA, HIP, ROCr, Level Zero or SYCL will show a process, and a GPU for each MPI rank.

    Spack looks in the current folder, or in a mirror, for the tarball that visdev's `make source` writes.
    """

    url = f"file://{os.getcwd()}/visdev-1.3.0-source.tar.gz"
    manual_download = True

    license("MIT OR Apache-2.0")

    # The tarball holds this file, so its checksum cannot stand here. `make source` prints it.
    version("1.3.0")

    depends_on("c", type="build")
    depends_on("binutils+ld", type="build")
    depends_on("rust@1.85:", type="build")
    conflicts("platform=darwin", msg="visdev finds GPUs on Linux only")

    sanity_check_is_file = ("bin/visdev", "include/visdev.h", "lib/libvisdev.so", "lib/pkgconfig/visdev.pc")

    def setup_build_environment(self, env: EnvironmentModifications) -> None:
        env.set("CARGO_HOME", join_path(self.stage.path, "cargo-home"))

    @property
    def install_targets(self) -> "list[str]":
        return ["install", f"PREFIX={self.prefix}", "LIBDIR=lib"]

    def test_masked_node(self) -> None:
        """list an invented node under a mask"""
        listing = Executable(self.prefix.bin.visdev)(
            "list", "--node", "example:nvidia", output=str, extra_env={"CUDA_VISIBLE_DEVICES": "3,1"}
        )
        assert "2 GPUs visible" in listing
