"""The package has every released name."""

import inspect
import os
import unittest

import visdev

ATTRIBUTES = {
    "Change": "apply notes set unset",
    "Device": "cpus device_node index integrated key name numa nvml_index ordinal part pci tiles uuid vendor",
    "Error": "kind",
    "Link": "count kind peer switched",
    "List": """
        bind bind_nic certainty explain find links narrow notes offer pick plan quda_topology_string runtime source
        startup topology_string
    """,
    "Note": "code fix message severity variable",
    "Pick": """
        affinity boot cpus device devices far host job launcher local_rank local_size memory node_devices notes
        ordinal rank sharers size
    """,
    "Plan": "find link nics notes picks topology_string",
}
PLACEMENT = "bind comm_rank cores_per_rank cpus devices devices_per_rank hbm local_rank local_size no_smt policy share"
KEYWORDS = {
    "claim": """
        bind cores_per_rank cpus devices gpus hbm layer local_rank local_size no_smt node policy probe probe_timeout root
        runtime share timeout wait
    """,
    "offer": PLACEMENT,
    "pick": f"{PLACEMENT} offers",
    "plan": f"{PLACEMENT} offers ranks",
    "visible": "env layer nic_filter node probe probe_timeout root runtime",
}


class Promised(unittest.TestCase):
    def test_attributes(self):
        gpus = visdev.visible(root=os.environ["AMD_NODE"], env={"HIP_VISIBLE_DEVICES": "0,1,1"})
        with self.assertRaises(visdev.Error) as refusal:
            gpus.find("9")
        samples = [gpus, gpus[0], gpus.notes[0], gpus.narrow([0]), gpus.pick(), gpus.plan(1), refusal.exception,
                   *gpus.links(0)]
        for name, attributes in ATTRIBUTES.items():
            (sample,) = (sample for sample in samples if isinstance(sample, getattr(visdev, name)))
            self.assertEqual(set(attributes.split()) - set(dir(sample)), set(), name)

    def test_keywords(self):
        for function in visdev.visible, visdev.claim, visdev.List.offer, visdev.List.pick, visdev.List.plan:
            taken = inspect.signature(function).parameters
            self.assertEqual(set(KEYWORDS[function.__name__].split()) - set(taken), set(), function)
