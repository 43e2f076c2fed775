"""visdev.claim() in the installed package. NVIDIA_NODE, AMD_NODE and INTEL_NODE name simulated nodes."""

import asyncio
import contextlib
import ctypes
import gc
import json
import multiprocessing
import os
import pickle
import pydoc
import signal
import subprocess
import sys
import tempfile
import threading
import time
import unittest
import warnings
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import visdev

AMD, INTEL, NVIDIA = (os.environ[name] for name in ("AMD_NODE", "INTEL_NODE", "NVIDIA_NODE"))
CHECKOUT = Path(__file__).resolve().parents[2]
TOOL = Path(sys.prefix, "bin", "visdev")
SPAWN = multiprocessing.get_context("spawn")


def status():
    env = {"VISDEV_ROOT": os.environ["VISDEV_ROOT"]}
    return json.loads(subprocess.run([TOOL, "status", "--json"], env=env, capture_output=True, check=True).stdout)


def claimed():
    return [device["index"] for device in status()["devices"] if device["state"] == "claimed"]


def await_waiter():
    deadline = time.monotonic() + 20
    while not status()["queue"] and time.monotonic() < deadline:
        time.sleep(0.01)


def children():
    """Zombies too."""
    return Path(f"/proc/self/task/{os.getpid()}/children").read_text().split()


@contextlib.contextmanager
def held(*options):
    """Another program of this user's holds GPUs."""
    command = [TOOL, "run", *options, "--", "sh", "-c", "echo; read line"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline()
        yield holder


def meet_on_a_gpu(barrier):
    with visdev.claim() as pick:
        barrier.wait(20)
        return f"{pick.device.index}={os.environ['CUDA_VISIBLE_DEVICES']}"


def time_on_a_gpu(_):
    with visdev.claim(wait=True) as pick:
        start = time.monotonic()
        time.sleep(0.1)
        return pick.device.index, start, time.monotonic()


def start_worker():
    visdev.claim().__enter__()
    gc.collect()


def own_gpu(barrier):
    barrier.wait(20)
    return [gpu.index for gpu in visdev.visible()]


class OnANode(unittest.TestCase):
    def setUp(self):
        patch = mock.patch.dict(os.environ, VISDEV_ROOT=NVIDIA)
        patch.start()
        self.addCleanup(patch.stop)

    @contextlib.contextmanager
    def leaves_nothing(self):
        def state():
            return dict(os.environ), os.listdir("/proc/self/fd"), children(), claimed(), status()["queue"]

        gc.collect()
        before = state()
        yield
        self.assertEqual(state(), before)

    def refusal(self, words, **options):
        with self.assertRaisesRegex(visdev.Error, words) as caught, visdev.claim(**options):
            pass
        return caught.exception


class Pools(OnANode):
    def test_four_workers_get_four_gpus_which_are_free_again_after_the_block(self):
        for method in "fork", "spawn":
            context = multiprocessing.get_context(method)
            with context.Manager() as manager, context.Pool(4) as pool:
                self.assertEqual(sorted(pool.map(meet_on_a_gpu, [manager.Barrier(4)] * 4, 1)), ["0=0", "1=1", "2=2", "3=3"])
                with visdev.claim(gpus=8) as pick:
                    self.assertEqual(len(pick.devices), 8)

    def test_more_tasks_than_gpus_queue(self):
        os.environ.update(CUDA_VISIBLE_DEVICES="2,5")
        with SPAWN.Pool(5) as pool:
            spans = sorted(pool.map(time_on_a_gpu, range(10), 1))
        self.assertLessEqual({index for index, _, _ in spans}, {2, 5})
        for at in range(1, len(spans)):
            (index, _, end), (next_index, start, _) = spans[at - 1], spans[at]
            self.assertTrue(index != next_index or end <= start, spans)

    def test_workers_divide_their_parents_claim_for_life(self):
        with (SPAWN.Manager() as manager, visdev.claim(gpus=3, devices="4-6"),
              ProcessPoolExecutor(3, SPAWN, start_worker) as pool):
            self.assertEqual(sorted(pool.map(own_gpu, [manager.Barrier(3)] * 3)), [[4], [5], [6]])

    def test_the_example(self):
        os.environ.update(CUDA_VISIBLE_DEVICES="2,5")
        lines = subprocess.check_output([sys.executable, CHECKOUT / "python/examples/workers.py"], text=True).splitlines()
        self.assertEqual((len(lines), {line.split()[-1] for line in lines}), (6, {gpu.uuid for gpu in visdev.visible()}))


class Picks(OnANode):
    def test_the_pick_agrees_with_the_variables(self):
        launchers = [{}, {"OMPI_COMM_WORLD_LOCAL_RANK": "1", "OMPI_COMM_WORLD_LOCAL_SIZE": "2"},
                     {"LOCAL_RANK": "2", "LOCAL_WORLD_SIZE": "3"}]
        requests = [{}, {"gpus": 2}, {"share": True}, {"share": 2}, {"bind": "none"}, {"bind": "first", "gpus": 2},
                    {"policy": "spread"}, {"devices": [5, 4, 3]}, {"local_rank": 3, "local_size": 4}, {"cores_per_rank": 2}]
        for root, launcher, options in ((r, la, o) for r in (NVIDIA, AMD, INTEL) for la in launchers for o in requests):
            if root == INTEL and options.get("bind") == "first":
                continue  # Level Zero has no way to set an order.
            with (self.subTest(root=root, launcher=launcher, options=options),
                  mock.patch.dict(os.environ, launcher, VISDEV_ROOT=root), visdev.claim(**options) as pick):
                gpus = visdev.visible()
                self.assertEqual(len(pick.devices), options.get("gpus", 1))
                self.assertEqual(",".join(gpus[gpu.ordinal].key for gpu in pick.devices), os.environ["VISDEV_KEY"])
                self.assertEqual(",".join(str(gpu.ordinal) for gpu in pick.devices), os.environ["VISDEV_ORDINAL"])
                self.assertEqual((pick.cpus, str(pick.local_rank)), (os.environ["VISDEV_CPUS"], os.environ["VISDEV_LOCAL_RANK"]))

    def test_it_avoids_the_gpus_of_run(self):
        with held("--devices", "0"), visdev.claim() as pick:
            self.assertEqual((pick.device.index, pick.ordinal, claimed()), (1, 0, [0, 1]))

    def test_share_has_a_limit(self):
        with held("--devices", "3", "--share=2"):
            with visdev.claim(devices=3, share=2) as pick:
                self.assertEqual((pick.device.index, pick.sharers), (3, None))
            with held("--devices", "3", "--share=2"):
                self.assertEqual(self.refusal("", devices=3, share=2).kind, "refused")

    def test_no_gpu_and_a_node_file(self):
        with visdev.claim(0) as pick:
            self.assertEqual((pick.devices, len(visdev.visible())), ((), 0))
        del os.environ["VISDEV_ROOT"]
        with visdev.claim(2, node="example:amd") as pick:
            self.assertEqual([(gpu.ordinal, gpu.vendor) for gpu in pick.devices], [(0, "amd"), (1, "amd")])

    def test_the_node_variable_names_a_node_file_whose_gpus_are_claimed(self):
        with tempfile.NamedTemporaryFile() as file:
            subprocess.run([TOOL, "capture"], stdout=file, check=True)
            del os.environ["VISDEV_ROOT"]
            os.environ["VISDEV_NODE"] = file.name
            self.assertEqual(visdev.visible().source, "file")
            with visdev.claim(devices=[1]) as pick:
                env = {"VISDEV_NODE": file.name}
                answer = subprocess.run([TOOL, "status", "--json"], env=env, capture_output=True, check=True).stdout
            states = [device["state"] for device in json.loads(answer)["devices"]]
            self.assertEqual((pick.device.index, states[:2]), (1, ["free", "claimed"]))

    def test_the_tools_warnings_reach_the_caller(self):
        os.environ["CUDA_VISIBLE_DEVICES"] = "0-2"
        with self.assertWarnsRegex(RuntimeWarning, "mask-range") as caught, visdev.claim() as pick:
            pass
        self.assertEqual(caught.filename, __file__)
        self.assertEqual(pickle.loads(pickle.dumps(pick)).notes[0], visdev.visible().notes[0])
        with self.leaves_nothing(), warnings.catch_warnings(), self.assertRaises(RuntimeWarning):
            warnings.simplefilter("error")
            visdev.claim().__enter__()

    def test_errors_have_the_packages_classes(self):
        for usual, words, options in [
            (TypeError, "gpus must be an integer", {"gpus": "2"}),
            (TypeError, "wait must be True or False", {"wait": 2.5}),
            (TypeError, "timeout must be a number", {"timeout": "soon"}),
            (ValueError, "timeout must be a number", {"timeout": -1}),
            (ValueError, "gpus must be at least 0", {"gpus": -1}),
            (ValueError, "share must be at least 1", {"share": 0}),
            (ValueError, "cannot have 9 devices", {"gpus": 9, "wait": True}),
            (ValueError, "`nearest`", {"policy": "nearest"}),
            (ValueError, "in-process", {"probe": "in-process"}),
            (LookupError, "77", {"devices": 77}),
        ]:
            with self.subTest(words), self.leaves_nothing():
                self.assertIsInstance(self.refusal(words, **options), usual)
        self.assertEqual(self.refusal("/no/such", root="/no/such").kind, "input")


class Lifetime(OnANode):
    def test_an_exception_ends_the_claim(self):
        os.environ.update(CUDA_VISIBLE_DEVICES="3,1", VISDEV_LAUNCHER="")
        with self.leaves_nothing(), self.assertRaises(KeyError), visdev.claim():
            self.assertEqual(claimed(), [3])
            raise KeyError

    def test_a_mask_that_c_code_has_set_is_obeyed_and_restored(self):
        self.addCleanup(os.unsetenv, "CUDA_VISIBLE_DEVICES")
        ctypes.CDLL(None).setenv(b"CUDA_VISIBLE_DEVICES", b"6,7", 1)
        with self.leaves_nothing(), visdev.claim() as pick:
            self.assertEqual(pick.device.index, 6)
        self.assertEqual([gpu.index for gpu in visdev.visible()], [6, 7])

    def test_a_refusal_and_a_timeout(self):
        with held("--gpus", "8") as holder, self.leaves_nothing():
            self.assertEqual(self.refusal(str(holder.pid)).kind, "refused")
            self.assertEqual(self.refusal("gave up waiting", timeout=0.1).kind, "refused")

    def test_ctrl_c_leaves_the_queue(self):
        self.addCleanup(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.default_int_handler))
        interrupter = threading.Thread(target=lambda: (await_waiter(), os.kill(os.getpid(), signal.SIGINT)))
        with held("--gpus", "8"), self.leaves_nothing():
            with self.assertRaises(KeyboardInterrupt):
                interrupter.start()
                visdev.claim(timeout=30).__enter__()
            interrupter.join()

    def test_with_sigchld_ignored(self):
        self.addCleanup(signal.signal, signal.SIGCHLD, signal.signal(signal.SIGCHLD, signal.SIG_IGN))
        with self.leaves_nothing():
            with visdev.claim(gpus=8):
                self.assertEqual(len(claimed()), 8)
            self.assertIsInstance(self.refusal("77", devices=77), LookupError)
            with held("--gpus", "8"):
                self.assertEqual(self.refusal("").kind, "refused")

    def test_a_forked_child_leaves_the_block_without_releasing(self):
        with self.leaves_nothing(), contextlib.ExitStack() as block:
            block.enter_context(visdev.claim())
            if (child := os.fork()) == 0:
                try:
                    block.close()
                    with visdev.claim() as pick:
                        os._exit(pick.device.index)
                finally:
                    os._exit(99)
            self.assertEqual((os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), claimed()), (1, [0]))

    def test_a_nested_claim_lies_inside_the_outer_one(self):
        with self.leaves_nothing(), visdev.claim(2, devices="4,5"):
            with self.leaves_nothing(), visdev.claim(devices=1) as inner:
                self.assertEqual((inner.device.index, inner.ordinal), (5, 0))
            self.refusal("3 devices", gpus=3)

    def test_blocks_may_end_out_of_order(self):
        with self.leaves_nothing():
            outer, inner = visdev.claim(2), visdev.claim()
            outer.__enter__(), inner.__enter__()
            outer.__exit__(None, None, None)
            self.assertEqual((len(claimed()), len(visdev.visible())), (2, 1))
            inner.__exit__(None, None, None)

    def test_a_second_thread_or_task_is_refused(self):
        async def task():
            with visdev.claim() as pick:
                await asyncio.sleep(0)
                return pick

        async def both():
            return await asyncio.gather(task(), task(), return_exceptions=True)

        with ThreadPoolExecutor(1) as threads:
            with visdev.claim():
                threads.submit(self.refusal, "another thread").result()
                self.assertEqual(claimed(), [0])
            self.assertEqual(threads.submit(time_on_a_gpu, 0).result()[0], 0)
        self.assertEqual([type(result) for result in asyncio.run(both())], [visdev.Pick, visdev.Error])

    def test_import_loads_no_slow_module(self):
        program = "import sys; old = set(sys.modules); import visdev; print(*set(sys.modules) - old)"
        loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
        self.assertEqual({"contextlib", "json", "subprocess", "typing", "visdev._claim"} & set(loaded), set())
        self.assertIn("Claims free GPUs", pydoc.render_doc(visdev, renderer=pydoc.plaintext))
