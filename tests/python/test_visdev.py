"""The installed package. tests/system/python runs this, and names the simulated nodes in the environment."""

import copy
import ctypes
import gc
import json
import multiprocessing
import os
import pickle
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from unittest import mock

import visdev

AMD, INTEL, MIXED, NVIDIA = (os.environ[name] for name in ("AMD_NODE", "INTEL_NODE", "MIXED_NODE", "NVIDIA_NODE"))
TOOL = Path(sys.prefix, "bin", "visdev")


def tool(*arguments, **env):
    return json.loads(subprocess.run([TOOL, *arguments, "--json"], env=env, capture_output=True, check=True).stdout)


def as_json(device):
    return {**vars(device), "tiles": list(device.tiles) or None}


def uuids_in_child(_):
    return [gpu.uuid for gpu in visdev.visible(root=AMD, env={})]


class Lists(unittest.TestCase):
    def test_it_says_what_the_tool_does(self):
        composite = {"ZE_FLAT_DEVICE_HIERARCHY": "COMPOSITE", "ZE_AFFINITY_MASK": "0,2.1"}
        for root, env in (AMD, {"HIP_VISIBLE_DEVICES": "3,1,0-2"}), (INTEL, composite):
            gpus, listed = visdev.visible(root=Path(root), env=env), tool("list", "--root", root, **env)
            self.assertEqual([as_json(gpu) for gpu in gpus], listed["devices"])
            for name in "runtime", "source", "certainty", "startup":
                self.assertEqual(getattr(gpus, name), listed[name])
            self.assertEqual([{**vars(note), "fix": None} for note in gpus.notes],
                             [{**note, "fix": None} for note in listed["notes"]])
        self.assertIn(visdev.__version__, subprocess.check_output([TOOL, "--version"], text=True))

    def test_a_list_is_a_sequence_that_answers_questions(self):
        gpus = visdev.visible(root=AMD, env={"ROCR_VISIBLE_DEVICES": "3,1,2"})
        self.assertEqual((len(gpus), gpus[-1].index, gpus[1:]), (3, 2, (gpus.find("index:1"), gpus.find("2"))))
        self.assertEqual(len({*gpus, *gpus}), 3)
        self.assertEqual(gpus.topology_string((1, 1, 2, 2)), ",topo=1x1x2x2,order=3:1:2")
        self.assertEqual(gpus.quda_topology_string([1, 1, 2, 2]), ",topo=1122,order=312")
        self.assertEqual(gpus.narrow(range(2)).set, {"ROCR_VISIBLE_DEVICES": "3,1"})
        self.assertIn("ROCR_VISIBLE_DEVICES=3,1,2", gpus.explain())

    def test_a_text_that_does_not_fit_the_first_buffer_is_whole(self):
        env = {"HIP_VISIBLE_DEVICES": ",".join("01234567" * 20), "ROCR_VISIBLE_DEVICES": "7,6,5,4,3,2,1,0,0,9"}
        explained = visdev.visible(root=AMD, env=env).explain()
        self.assertGreater(len(explained), 4096)
        told = subprocess.run([TOOL, "explain", "--root", AMD], env=env, capture_output=True, text=True, check=False)
        self.assertEqual(explained, told.stdout)

    def test_it_sees_changes_to_the_environment(self):
        with mock.patch.dict(os.environ, VISDEV_ROOT=AMD, ROCR_VISIBLE_DEVICES="2,3", HIP_VISIBLE_DEVICES="2,3"):
            note = visdev.visible().notes[0]
            self.assertTrue(str(note).startswith("error[double-filter]: "))
            note.fix.apply()
            self.assertEqual([gpu.index for gpu in visdev.visible()], [2, 3])
            ctypes.CDLL(None).setenv(b"ROCR_VISIBLE_DEVICES", b"5", 1)
            self.assertEqual([gpu.index for gpu in visdev.visible()], [5])
            self.assertEqual(len(visdev.visible(env={})), 8)

    def test_an_example_or_a_capture_stands_for_a_node(self):
        self.assertEqual(len(visdev.visible(node="example:nvidia", env={"CUDA_VISIBLE_DEVICES": "3,1"})), 2)
        with tempfile.NamedTemporaryFile("w") as capture:
            json.dump(tool("capture", "--root", AMD, ROCR_VISIBLE_DEVICES="0,6"), capture)
            capture.flush()
            gpus = visdev.visible(node=Path(capture.name), env={})
        self.assertEqual((gpus.source, [vars(link) for link in gpus.links(0)]),
                         ("file", [{"peer": 1, "kind": "xgmi", "count": 2, "switched": False}]))
        self.assertIsNone(visdev.visible(root=INTEL, env={}).links(0))

    def test_a_node_file_may_come_through_a_pipe(self):
        with subprocess.Popen([TOOL, "capture", "--node", "example:nvidia"], stdout=subprocess.PIPE) as capture:
            gpus = visdev.visible(node=f"/dev/fd/{capture.stdout.fileno()}", env={})
        self.assertEqual((gpus.source, len(gpus)), ("file", 4))

    def test_results_outlive_their_list_and_can_be_copied(self):
        gpus = visdev.visible(root=AMD, env={})
        pick, twin, sent = gpus.plan(2).picks[1], copy.deepcopy(gpus), pickle.loads(pickle.dumps(gpus))
        del gpus
        gc.collect()
        self.assertEqual(twin.bind(pick).set["ROCR_VISIBLE_DEVICES"], "1")
        self.assertEqual((sent, sent.certainty, pickle.loads(pickle.dumps(pick))), (twin, "exact", pick))
        self.assertRaisesRegex(visdev.Error, "made in another process", sent.explain)


class Placement(unittest.TestCase):
    def test_a_pick_and_its_binding(self):
        env = {"MPI_LOCALRANKID": "1", "MPI_LOCALNRANKS": "2", "PMI_RANK": "5", "PMI_SIZE": "8"}
        gpus = visdev.visible(root=AMD, env=env)
        pick = gpus.pick(devices_per_rank=2, cpus="0-3")
        picked = tool("pick", "--meet", "never", "--root", AMD, "--devices-per-rank", "2", "--cpus", "0-3", **env)
        self.assertEqual((as_json(pick.device), [gpu.key for gpu in pick.devices]), (picked["device"], picked["keys"]))
        for name in picked.keys() - {"format", "device", "keys", "notes"}:
            self.assertEqual(getattr(pick, name), picked[name], name)
        gpus.bind(pick, "first").apply(env)
        gpus.bind_nic(pick).apply(env)
        self.assertEqual((env["ROCR_VISIBLE_DEVICES"], env["VISDEV_NIC"]), ("2,3,0,1,4,5,6,7", "cxi1"))

    def test_cores_and_memory_can_be_chosen(self):
        gpus = visdev.visible(root=INTEL, env={})
        options = {"cores_per_rank": 2, "no_smt": True, "hbm": True}
        for pick in gpus.pick(**options), gpus.plan(1, **options).picks[0]:
            self.assertEqual((pick.cpus, pick.memory), ("0-1", (2,)))

    def test_a_rank_may_need_no_gpu(self):
        gpus, env = visdev.visible(root=AMD, env={}), {}
        pick = gpus.pick(devices_per_rank=0)
        gpus.bind(pick).apply(env)
        self.assertEqual((pick.devices, len(visdev.visible(root=AMD, env=env))), ((), 0))

    def test_a_plan_deals_out_tiles_as_the_tool_does(self):
        env = {"ZE_FLAT_DEVICE_HIERARCHY": "COMPOSITE"}
        plan = visdev.visible(root=INTEL, env=env).plan(12)
        ranks = [{"local_rank": pick.local_rank, "devices": [as_json(gpu) for gpu in pick.devices], "cpus": pick.cpus,
                  "memory": list(pick.memory), "nics": list(plan.nics[pick.local_rank]), "far": pick.far}
                 for pick in plan.picks]
        self.assertEqual(ranks, tool("plan", "--root", INTEL, "--ranks", "12", **env)["ranks"])
        self.assertEqual(plan.picks[11].device.part, 1)


class RealRanks(unittest.TestCase):
    """The ranks of one node, which are ranks 6, 7 and so on of their communicator. Each has a mask of its own."""

    def exchange(self, *masks, **options):
        """For each rank, its list and the keywords for its pick or plan."""
        lists = [visdev.visible(root=AMD, env={"ROCR_VISIBLE_DEVICES": mask}) for mask in masks]
        keywords = [{"local_rank": rank, "local_size": len(masks), "comm_rank": 6 + rank, **options}
                    for rank in range(len(masks))]
        offers = [gpus.offer(**own) for gpus, own in zip(lists, keywords)]
        return [(gpus, {**own, "offers": offers}) for gpus, own in zip(lists, keywords)]

    def test_every_rank_makes_the_same_plan_in_its_own_ordinals(self):
        ranks = self.exchange("0,1,2", "1,0", "0")
        for (gpus, keywords), ordinals in zip(ranks, ([2, 1, 0], [None, 0, 1], [None, None, 0])):
            plan = gpus.plan(**keywords)
            self.assertEqual([pick.ordinal for pick in plan.picks], ordinals)
            self.assertEqual(plan.topology_string([1, 3]), ",topo=1x3,order=2:1:0")
            self.assertEqual([plan.find(rank) for rank in (6, 7, 8, 9, 0, -1)], [*plan.picks, None, None, None])
            self.assertEqual(plan.find(keywords["comm_rank"]), gpus.pick(**keywords))
            self.assertEqual(gpus.plan(3, **{**keywords, "offers": iter(keywords["offers"])}), plan)

    def test_a_hidden_device_has_its_identity_and_no_other_devices_facts(self):
        (gpus, keywords), (other_gpus, _) = self.exchange("0,1", "4,5", devices_per_rank=2)
        neighbour = gpus.plan(**keywords).find(7)
        self.assertEqual(len(neighbour.devices), 2)
        for hidden, seen in zip(neighbour.devices, other_gpus):
            for name in "index", "part", "key", "pci", "uuid":
                self.assertEqual(getattr(hidden, name), getattr(seen, name), name)
            self.assertEqual((hidden.ordinal, hidden.device_node, hidden.numa), (None, None, None))
            self.assertRaises(LookupError, gpus.find, hidden)

    def test_ranks_on_one_device_share_its_object(self):
        gpus, keywords = self.exchange("0", "0", "4", "5", "4", share=True)[0]
        devices = [pick.device for pick in gpus.plan(**keywords).picks]
        self.assertEqual([(device.ordinal, device.index) for device in devices],
                         [(0, 0), (0, 0), *((None, visdev.visible(root=AMD, env={})[at].index) for at in (4, 5, 4))])
        self.assertIs(devices[0], devices[1])
        self.assertIs(devices[2], devices[4])

    def test_the_tiles_of_one_ordinal_are_different_devices(self):
        gpus = visdev.visible(root=INTEL, env={"ZE_FLAT_DEVICE_HIERARCHY": "COMPOSITE"})
        picks = gpus.plan(2 * len(gpus), bind="only").picks
        self.assertEqual(sorted((pick.ordinal, pick.device.part) for pick in picks),
                         [(gpu.ordinal, tile) for gpu in gpus for tile in (0, 1)])

    def test_links_and_sharers(self):
        gpus, keywords = self.exchange("0", "0", "1", "4", share=True)[0]
        plan = gpus.plan(**keywords)
        self.assertEqual([pick.sharers for pick in plan.picks], [2, 2, 1, 1])
        self.assertEqual([plan.link(0, other) for other in range(4)], ["same", "same", "xgmi", "SYS"])
        idle = gpus.plan(2, devices_per_rank=0)
        self.assertEqual((idle.link(0, 1), idle.picks[0].ordinal, idle.picks[0].sharers), (None, None, None))

    def test_a_rank_with_no_offer_fails_the_others_with_its_cause(self):
        gpus, keywords = self.exchange("0", "1", "2")[2]
        for sent, ending in ("", ""), ("failed: one\ntwo\r\nthree\0four \udcff\n", r": one two three four \S+dcff"):
            keywords["offers"][1] = sent
            for place in gpus.pick, gpus.plan:
                with self.assertRaisesRegex(visdev.Error, rf"^local rank 1 got no device on [^ :]+{ending}$") as caught:
                    place(**keywords)
                self.assertEqual(caught.exception.kind, "refused")

    def test_an_offer_may_keep_the_line_end_that_it_was_read_with(self):
        gpus, keywords = self.exchange("0", "1")[1]
        as_read = [f"{offer}\n" for offer in keywords["offers"]]
        self.assertEqual(gpus.plan(**{**keywords, "offers": as_read}), gpus.plan(**keywords))


class Failures(unittest.TestCase):
    def test_each_is_an_exception_with_a_sentence(self):
        gpus = visdev.visible(root=AMD, env={})
        for kind, words, call in [
            ("argument", "`cudaa`", lambda: visdev.visible(runtime="cudaa")),
            ("argument", "in-process", lambda: visdev.visible(probe="in-process")),
            ("argument", "NUL byte", lambda: visdev.visible(env={"HIP_VISIBLE_DEVICES": "1\0,2"})),
            ("input", "/no/such", lambda: visdev.visible(root="/no/such")),
            ("argument", "local-rank", lambda: gpus.pick(local_rank=-1)),
            ("argument", "no ordinal 8", lambda: gpus.narrow([8])),
            ("argument", "too large", lambda: gpus.narrow([2**32])),
            ("not-found", "GPU-ffffffff", lambda: gpus.find("GPU-ffffffff")),
            ("ambiguous", "MI250X", lambda: gpus.find("name:MI250X")),
            ("refused", "share", lambda: gpus.plan(9)),
            ("unknown-list", "not known", lambda: visdev.visible(root=MIXED, env={}).pick()),
        ]:
            with self.subTest(words), self.assertRaisesRegex(visdev.Error, words) as caught:
                call()
            self.assertEqual(pickle.loads(pickle.dumps(caught.exception)).kind, kind)
        self.assertRaisesRegex(IndexError, "there is no ordinal 8", lambda: gpus[8])
        self.assertRaises(TypeError, gpus.topology_string, "1122")
        self.assertEqual(len(gpus.plan(9, share=True).picks), 9)


class Guest(unittest.TestCase):
    def test_a_runtime_starts_only_in_a_child_that_is_found_without_a_path(self):
        with mock.patch.dict(os.environ, VISDEV_PROBE="in-process", PATH="/nowhere"):
            gpus = visdev.visible(root=MIXED)
        self.assertEqual((gpus.source, gpus.certainty), ("runtime", "exact"), gpus.notes)
        self.assertNotIn("libcuda", Path("/proc/self/maps").read_text())

    def test_a_runtime_that_has_started_is_asked_in_place(self):
        # The stand-in reads STANDIN_GPUS when it starts. A child process would find the variable gone, and no GPU.
        program = """if True:
            import ctypes, os, visdev

            def show(**options):
                gpus = visdev.visible(probe="auto", **options)
                print(gpus.source, *(gpu.index for gpu in gpus), *(n.code for n in gpus.notes if n.severity != "info"))

            ctypes.CDLL("libcuda.so.1").cuInit(0)
            del os.environ["STANDIN_GPUS"]
            show()
            os.environ["CUDA_VISIBLE_DEVICES"] = "0"
            show()
            show(env=os.environ)
        """
        gpus = visdev.visible(root=NVIDIA, env={"CUDA_VISIBLE_DEVICES": "3,1"})
        env = {**os.environ, "VISDEV_ROOT": NVIDIA, "CUDA_VISIBLE_DEVICES": "3,1",
               "STANDIN_GPUS": " ".join(f"a{gpu.index}@{gpu.pci}" for gpu in gpus)}
        shown = subprocess.check_output([sys.executable, "-c", program], env=env, text=True)
        self.assertEqual(shown.splitlines(), ["runtime 3 1", "runtime 3 1 runtime-started", "kernel 0"])

    def test_it_is_safe_before_a_fork(self):
        expected = uuids_in_child(None)
        self.assertEqual(len(os.listdir("/proc/self/task")), 1)
        with multiprocessing.get_context("fork").Pool(2) as pool:
            self.assertEqual(pool.map(uuids_in_child, range(2)), [expected] * 2)
