"""Random environments for each runtime: mostly sound, with every kind of slip mixed in."""

ODD = ["", " ", "-1", "x", "all", "0x1", "0X2", "0x", "01", "010", "08", "+1", "-0", " 1", "1 ", "\t0", "1\r", "1 2",
       "0-2", "1;2", "1x", '"1"', '"', "99", "4294967297", "4294967296", "-4294967295", "2147483648", "0b1", "1.",
       "99999999999999999999", "-99999999999999999999", "18446744073709551615", "GPU-", "GPU-XX", "G", "\v1", "１"]


def amd_environment(rng, machine):
    def token():
        gpus = machine["devices"]
        kind = rng.random()
        if kind < 0.68:
            return str(rng.randrange(len(gpus) + 1) if rng.random() < 0.5 else rng.randrange(3))
        if kind < 0.86:
            uuid = f"GPU-{int(rng.choice(gpus)['unique_id']):016x}"[:rng.choice([5, 6, 9, 14, 19, 20, 20, 20])]
            return rng.choice([uuid] * 5 + [uuid.upper(), uuid.lower(), uuid + "0", " " + uuid, uuid[4:]])
        return rng.choice(ODD)

    def mask():
        text = ",".join(token() for _ in range(rng.choice([1, 1, 2, 2, 3, 4, 6, 10])))
        return rng.choice([text] * 12 + [text + ",", f'"{text}"', f' "{text}" ', f'"{text}', f'{text}"', '""', ""])

    odds = {"ROCR_VISIBLE_DEVICES": 0.6, "HIP_VISIBLE_DEVICES": 0.45, "CUDA_VISIBLE_DEVICES": 0.35, "GPU_DEVICE_ORDINAL": 0.1}
    env = {name: mask() for name, chance in odds.items() if rng.random() < chance}
    if rng.random() < 0.05:
        env["HSA_OVERRIDE_GFX_VERSION"] = rng.choice(["9.0.10", "9.4.2", "10.3.0", "11.0.0", "9.0.6", "12.0.0", "9.9.9"])
    return rng.choice(["hip", "hip", "rocr"]), env


def intel_environment(rng, machine):
    def token():
        kind = rng.random()
        if kind < 0.5:
            return str(rng.randrange(sum(gpu["tiles"] for gpu in machine["devices"]) + 1))
        fields = [str(rng.randrange(len(machine["devices"]) + 1)), str(rng.randrange(3))]
        if kind < 0.88:
            return ".".join(fields)
        return rng.choice([rng.choice(ODD), f"{fields[0]}.{rng.choice(ODD)}", ".".join(fields + ["0"] * rng.randint(1, 2))])

    def mask():
        return rng.choice([",".join(token() for _ in range(rng.choice([1, 1, 2, 3, 5])))] * 20 + ["", "default"])

    choices = {
        "ZE_AFFINITY_MASK": (0.9, mask),
        "NEO_ZE_AFFINITY_MASK": (0.04, mask),
        "NEO_L0_ZE_AFFINITY_MASK": (0.04, mask),
        "ZE_FLAT_DEVICE_HIERARCHY": (0.75, lambda: rng.choice(["FLAT", "COMPOSITE", "COMPOSITE", "COMBINED", "flat", ""])),
        "ZE_ENABLE_PCI_ID_DEVICE_ORDER": (0.25, lambda: rng.choice(["1", "1", "0", "2", "true", "-1", " 1", "0x1", "", "4294967296"])),
        "ZEX_NUMBER_OF_CCS": (0.06, lambda: rng.choice(["0:1", "0:4,1:2", "7:2", "1", "2", "4", "default", "", "0:0"])),
    }
    return "level-zero", {name: make() for name, (chance, make) in choices.items() if rng.random() < chance}


def nvidia_environment(rng, machine):
    gpus = machine["devices"]

    def number():
        return str(rng.randrange(len(gpus) + 1)) if rng.random() < 0.8 else rng.choice(ODD)

    def uuid():
        text = rng.choice(gpus)["uuid"][:rng.choice([5, 6, 9, 12, 13, 17, 39, 40, 40, 40, 40])]
        digits = text[4:]
        slips = [text.upper(), text.lower(), " " + text, digits, "MIG-" + digits, "GPU-" + digits.replace("-", ""),
                 "GPU--" + digits, "GPU-----" + digits, "GPU--", text + rng.choice(["\r", " ", "0", "z", "-", "/1/0"]),
                 f"MIG-{text}/1/0", f'"{text}"', "GPU-ffff"]
        return text if rng.random() < 0.75 else rng.choice(slips)

    def mask():
        usual, other = rng.sample([number, uuid], 2)
        text = ",".join((usual if rng.random() < 0.93 else other)() for _ in range(rng.choice([1, 1, 2, 2, 3, 4])))
        padded = (text + ",").ljust(rng.choice([1023, 1024, 2624, 2625]))
        return rng.choice([text] * 20 + [text + ",", "", padded])

    orders = ["PCI_BUS_ID"] * 12 + ["FASTEST_FIRST"] * 3 + ["pci_bus_id", "", "PCI_BUS_ID\r", "x" * 1023, "x" * 1024]
    env = {"CUDA_VISIBLE_DEVICES": mask()} if rng.random() < 0.93 else {}
    return "cuda", env | ({"CUDA_DEVICE_ORDER": rng.choice(orders)} if rng.random() < 0.5 else {})


def sycl_environment(rng, machine):
    cards = len(machine["devices"])

    def item():
        card, tile = str(rng.randrange(cards + 1)), str(rng.randrange(3))
        dotted = [f"{card}.{tile}"] * 5 + [f"{card}.*", "*.*", "gpu.*", "cpu.*", f"{card}.{tile}.0", f"{card}.*.*"]
        odd = ["fpga", "gpus", "*1", "gpu\r", "*.1", "gpu.1", f"{card}.*x", f"{card}.*.0", "*.*.*", f"{card}.-1", *ODD]
        kinds = [[card], [str(rng.randrange(2 * cards))], dotted, ["*", "gpu", "GPU", "cpu"], odd]
        return rng.choice(rng.choices(kinds, [40, 8, 25, 15, 10])[0])

    def term(sign):
        backend = rng.choices(["level_zero", "*", "LEVEL_ZERO", "opencl", "cuda", "level-zero"], [70, 10, 4, 10, 3, 1])[0]
        text = f"{sign}{backend}:" + ",".join(item() for _ in range(rng.choice([1, 1, 1, 2, 3])))
        return rng.choice([text] * 40 + ["", backend, item(), f"{text}:0", f" {text}", f"{backend}:,"])

    terms = [term("") for _ in range(rng.choice([0, 1, 1, 1, 1, 1, 2, 2]))]
    terms += [term("!") for _ in range(rng.choice([0, 0, 0, 1, 2] if terms else [1, 2]))]
    if rng.random() < 0.03:
        rng.shuffle(terms)
    env = intel_environment(rng, machine)[1] if rng.random() < 0.3 else {}
    env.setdefault("ZE_FLAT_DEVICE_HIERARCHY", rng.choice(["COMPOSITE", "COMPOSITE", "FLAT", "COMBINED"]))
    if rng.random() < 0.3:
        env["UR_LOADER_PRELOAD_FILTER"] = rng.choice(["0", "0", "0", "0", "1", "false", "TRUE", "on", ""])
    return "sycl", env | ({"ONEAPI_DEVICE_SELECTOR": ";".join(terms)} if rng.random() < 0.95 else {})
