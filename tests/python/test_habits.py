"""What Python programmers expect, and the traps that they must not meet."""

import ctypes
import itertools
import os
import pickle
import pydoc
import subprocess
import sys
import threading
import typing
import unittest
from pathlib import Path
from unittest import mock

import visdev
from visdev import _words

AMD = os.environ["AMD_NODE"]


class Index:
    """As NumPy's integers are."""

    def __index__(self):
        return 1


def indices(gpus):
    return [gpu.index for gpu in gpus]


class Environment(unittest.TestCase):
    def setUp(self):
        patch = mock.patch.dict(os.environ, VISDEV_ROOT=AMD)
        patch.start()
        self.addCleanup(patch.stop)

    def test_a_variable_may_go_at_any_moment_of_a_call(self):
        for moment, env in itertools.product(range(150), (None, os.environ)):
            os.environ.pop("ROCR_VISIBLE_DEVICES", None)
            os.environ.update(TASK="1", ROCR_VISIBLE_DEVICES="3")
            calls = itertools.count(-moment)
            sys.setprofile(lambda _, event, __, calls=calls: event == "call" and not next(calls) and os.environ.pop("TASK"))
            gpus = visdev.visible(env=env)
            sys.setprofile(None)
            os.environ.pop("TASK", None)
            self.assertEqual(indices(gpus), [3], moment)

    def test_threads_may_change_it(self):
        def churn(name):
            while not done.is_set():
                os.environ.update({f"{name}{n}": "x" * n for n in range(200)})
                for n in range(200):
                    del os.environ[f"{name}{n}"]

        done, threads = threading.Event(), [threading.Thread(target=churn, args=(name,)) for name in "AB"]
        self.addCleanup(sys.setswitchinterval, sys.getswitchinterval())
        sys.setswitchinterval(1e-6)
        for thread in threads:
            thread.start()
        try:
            for turn in range(500):
                os.environ.pop("ROCR_VISIBLE_DEVICES", None)
                os.environ["ROCR_VISIBLE_DEVICES"] = str(turn % 8)
                self.assertEqual(indices(visdev.visible()), [turn % 8])
        finally:
            done.set()
            for thread in threads:
                thread.join()

    def test_apply_changes_what_c_code_has_set(self):
        self.addCleanup(os.unsetenv, "HIP_VISIBLE_DEVICES")
        ctypes.CDLL(None).setenv(b"HIP_VISIBLE_DEVICES", b"2,3", 1)
        gpus = visdev.visible(layer="rocr")
        gpus.bind(gpus.pick(local_rank=1)).apply()
        self.assertEqual(indices(visdev.visible()), [3])

    def test_only_a_binding_that_comes_too_late_warns(self):
        def complaints(start, apply):
            program = (f"import ctypes, visdev; cuda = ctypes.CDLL('libcuda.so.1'); {start}\n"
                       f"gpus = visdev.visible(node='example:nvidia'); {apply}")
            env = {name: value for name, value in os.environ.items() if name != "VISDEV_ROOT"}
            return subprocess.run([sys.executable, "-c", program], env=env, capture_output=True, text=True, check=True).stderr

        binding = "gpus.bind(gpus.pick(local_rank=3))"
        self.assertIn("<string>:2: RuntimeWarning: cuda has already started", complaints("cuda.cuInit(0)", f"{binding}.apply()"))
        self.assertEqual(complaints("", f"{binding}.apply()"), "")
        self.assertEqual(complaints("cuda.cuInit(0)", f"{binding}.apply({{}})"), "")


class Arguments(unittest.TestCase):
    gpus = visdev.visible(root=AMD, env={"ROCR_VISIBLE_DEVICES": "5,2,7"})

    def test_ordinals_devices_and_sequences_are_selectors(self):
        gpus, from_another_list = self.gpus, visdev.visible(root=AMD, env={})[2]
        for one in 1, Index(), "1", gpus[1], from_another_list:
            self.assertEqual((gpus.find(one), gpus.pick(devices=one).device), (gpus[1], gpus[1]))
            self.assertEqual(gpus.narrow(one).set, {"ROCR_VISIBLE_DEVICES": "2"})
        for several in [2, 1], "2-1", range(2, 0, -1), gpus[:0:-1], ("index:7", from_another_list):
            self.assertEqual(gpus.narrow(several).set, {"ROCR_VISIBLE_DEVICES": "7,2"})
            self.assertEqual([pick.device.index for pick in gpus.plan(2, devices=several).picks], [7, 2])

    def test_cpus_go_to_and_come_from_the_scheduler(self):
        before = os.sched_getaffinity(0)
        self.addCleanup(os.sched_setaffinity, 0, before)
        cpus = self.gpus.pick(cpus={min(before)}).cpus
        os.sched_setaffinity(0, cpus)
        self.assertEqual((os.sched_getaffinity(0), cpus), ({min(before)}, str(min(before))))
        near = pickle.loads(pickle.dumps(self.gpus[0].cpus))
        self.assertEqual((near, list(near)), ("0-15,64-79", [*range(16), *range(64, 80)]))
        self.assertTrue(64 in near and 16 not in near and "," in near)

    def test_a_wrong_value_or_type_raises_what_python_would(self):
        gpus = self.gpus
        for usual, words, call in [
            (TypeError, "runtime must be a string", lambda: visdev.visible(runtime=3)),
            (TypeError, "env must be a mapping", lambda: visdev.visible(env=["A=1"])),
            (TypeError, "HIP_VISIBLE_DEVICES.* must be a string", lambda: visdev.visible(env={"HIP_VISIBLE_DEVICES": 1})),
            (TypeError, "seconds", lambda: visdev.visible(probe_timeout=[])),
            (TypeError, "an ordinal or a Device", lambda: gpus.find(None)),
            (TypeError, "an integer, not bool", lambda: gpus.find(True)),
            (TypeError, "local_rank must be an integer", lambda: gpus.pick(local_rank=1.0)),
            (TypeError, "True or False", lambda: gpus.pick(share=[])),
            (TypeError, "sequence of CPUs", lambda: gpus.pick(cpus=3)),
            (TypeError, "ranks must be an integer", lambda: gpus.plan("2")),
            (TypeError, "a number of ranks, or the ranks' offers", gpus.plan),
            (TypeError, "offers must be a sequence of strings", lambda: gpus.plan(offers=gpus.offer())),
            (TypeError, "an item of offers must be a string", lambda: gpus.pick(offers=[gpus.offer(), None])),
            (TypeError, "comm_rank must be an integer", lambda: gpus.offer(comm_rank=1.0)),
            (TypeError, "rank must be an integer", lambda: gpus.plan(2).find("1")),
            (TypeError, "other_local_rank must be an integer", lambda: gpus.plan(2).link(0, None)),
            (TypeError, "grid must be a sequence", lambda: gpus.plan(2).topology_string(2)),
            (TypeError, "must be a Pick", lambda: gpus.bind(gpus[0])),
            (TypeError, "mutable mapping", lambda: gpus.narrow(0).apply("x")),
            (TypeError, "an ordinal or a Device", lambda: gpus.narrow([0, None])),
            (TypeError, "a Pick cannot be created directly", lambda: visdev.Pick(1, 2)),
            (TypeError, "a Note cannot be created directly", lambda: visdev.Note(note=5)),
            (ValueError, "devices is empty", lambda: gpus.pick(devices=[])),
            (ValueError, "offers is empty", lambda: gpus.plan(offers=[])),
            (ValueError, "2 ranks, but .* 1 offer", lambda: gpus.plan(2, offers=[gpus.offer()])),
            (ValueError, "no local rank 2", lambda: gpus.plan(2).link(0, 2)),
            (ValueError, "made in another process", lambda: pickle.loads(pickle.dumps(gpus.plan(2))).find(0)),
            (ValueError, "made in another process", lambda: pickle.loads(pickle.dumps(gpus.plan(2))).link(0, 1)),
            (ValueError, "`nearest`", lambda: gpus.pick(policy="nearest")),
            (ValueError, "in-process", lambda: visdev.visible(probe=" IN_PROCESS")),
            (ValueError, "no ordinal -1", lambda: gpus.find(-1)),
            (ValueError, "cannot be encoded", lambda: gpus.find("\ud800")),
            (ValueError, "made in another process", lambda: gpus.bind(pickle.loads(pickle.dumps(gpus.pick())))),
            (ValueError, "made in another process", lambda: visdev.List().explain()),
            (LookupError, "index:0", lambda: gpus.find("index:0")),
        ]:
            with self.subTest(words), self.assertRaisesRegex(usual, words) as caught:
                call()
            self.assertIsInstance(caught.exception, visdev.Error)
            self.assertNotIn("NUL", str(caught.exception))


class Reference(unittest.TestCase):
    def test_repr_shows_the_certainty_and_the_warnings(self):
        shown = repr(visdev.visible(root=AMD, env={"HIP_VISIBLE_DEVICES": "0-2"}))
        self.assertRegex(shown, r"certainty='exact', warnings=\[.error\[mask-range\]")

    def test_help_describes_every_attribute(self):
        gpus = visdev.visible(root=AMD, env={"HIP_VISIBLE_DEVICES": "0,1,1"})
        for sample in gpus, gpus[0], gpus.links(0)[0], gpus.notes[0], gpus.narrow(0), gpus.pick(), gpus.plan(1), visdev.Error(""):
            for name in (name for name in vars(sample) if not name.startswith("_")):
                self.assertRegex(pydoc.render_doc(type(sample)), rf" {name}: \w")

    def test_the_literal_types_have_the_librarys_words(self):
        def words(*arguments):
            refusal = subprocess.run([Path(sys.prefix, "bin", "visdev"), *arguments, "?"], capture_output=True, text=True, check=False)
            return set(refusal.stderr.partition("possible values: ")[2].partition("]")[0].split(", "))

        for literal, taken in [(_words.Bind, words("pick", "--bind")), (_words.Policy, words("pick", "--policy")),
                               (_words.Layer, words("env", "--layer")), (_words.Probe, words("env", "--probe") - {"in-process"}),
                               (_words.Runtime, words("env", "--runtime") - {"auto"})]:
            self.assertEqual(set(typing.get_args(literal)), taken)
        for runtime in typing.get_args(_words.RuntimeChoice):
            self.assertIn(visdev.visible(root=AMD, env={}, runtime=runtime).runtime, typing.get_args(_words.Runtime))
