"""visdev.claim() in a process that has started the real libcuda. tests/system/libcuda runs this with its oracle."""

import os
import subprocess
import sys
import textwrap

from test_claim import CHECKOUT, NVIDIA, TOOL, OnANode, held


class StartedRuntime(OnANode):
    PRELUDE = """
        import ctypes, os, subprocess, sys, visdev, warnings
        warnings.simplefilter("ignore")
        cuda = ctypes.CDLL("libcuda.so.1")

        def show(pick):
            '''Prints the pick's index, its ordinal and its warnings, once CUDA has agreed.'''
            pci = ctypes.create_string_buffer(32)
            assert cuda.cuInit(0) == 0 and cuda.cuDeviceGetPCIBusId(pci, 32, pick.ordinal) == 0
            assert pci.value.decode().lower() == pick.device.pci == os.environ["VISDEV_PCI"], pci.value
            print(pick.device.index, pick.ordinal, *(note.code for note in pick.notes if note.severity != "info"))
    """

    def on_oracle(self, program):
        source = textwrap.dedent(self.PRELUDE) + textwrap.dedent(program)
        command = [CHECKOUT / "tests/oracles/nvidia/exec", NVIDIA, sys.executable, "-c", source]
        return subprocess.check_output(command, text=True).splitlines()

    def test_a_workers_second_task_gets_the_gpu_of_its_first(self):
        self.assertEqual(self.on_oracle(f"""
            with visdev.claim(devices=5) as pick: show(pick)
            with visdev.claim() as pick: show(pick)
            with visdev.claim(probe="never", wait=True) as pick: show(pick)
            assert "CUDA_VISIBLE_DEVICES" not in os.environ
            holder = subprocess.Popen([{str(TOOL)!r}, "run", "--devices=5", "--", "sh", "-c", "echo; read line"], stdin=-1, stdout=-1)
            holder.stdout.readline()
            try:
                visdev.claim().__enter__()
            except visdev.Error as error:
                print(error.kind, "already started" in str(error))
            holder.communicate()
        """), ["5 0", "5 0", "5 0", "refused True"])

    def test_a_rank_claims_again(self):
        os.environ.update(OMPI_COMM_WORLD_LOCAL_RANK="3", OMPI_COMM_WORLD_LOCAL_SIZE="4")
        self.assertEqual(self.on_oracle("""
            for _ in range(2):
                with visdev.claim() as pick: show(pick)
        """), ["3 0", "3 0"])

    def test_the_ordinal_is_the_started_runtimes(self):
        with held("--devices", "6"):
            self.assertEqual(self.on_oracle("""
                os.environ["CUDA_VISIBLE_DEVICES"] = "6,4,2"
                cuda.cuInit(0)
                os.environ["CUDA_VISIBLE_DEVICES"] = "0"
                with visdev.claim() as pick:
                    show(pick)
                    print(*(gpu.index for gpu in visdev.visible(env=os.environ)))
                with visdev.claim(bind="first") as pick: show(pick)
                with visdev.claim(devices=2) as pick: show(pick)
                with visdev.claim(devices=2), visdev.claim() as pick: show(pick)
                print(os.environ["CUDA_VISIBLE_DEVICES"])
            """), ["4 1 runtime-started", "4", "4 1 runtime-started", "2 2 runtime-started", "2 2 runtime-started", "0"])
