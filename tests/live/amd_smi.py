"""What amd-smi prints for a node of MI300X in these modes."""

import json

from tests.harness.simulators.amd import DEVICES

SHAPES = ("oldest", "6.3", "current")


def listed(modes, shape="current"):
    return [
        {"bdf": f"0000:{0x1B + 16 * gpu:02x}:00.{0 if shape == 'oldest' else part}", "uuid": "09ff74a1-0000"}
        | ({} if shape == "oldest" else {"kfd_id": 3771, "node_id": 2, "partition_id": part})
        for gpu, part, _ in _devices(modes)
    ]


def static(modes, shape="current"):
    compute_key = "accelerator_partition" if shape == "current" else "compute_partition"
    entries = []
    for _, part, mode in _devices(modes):
        compute, memory = ("N/A", "N/A") if part and shape == "current" else mode.split("/")
        identity = {} if shape == "oldest" else {"partition_id": part}
        entries.append({"partition": {compute_key: compute, "memory_partition": memory, **identity}})
    return entries


def as_text(entries):
    return "".join(f"GPU: {index}\n{_lines(entry, '    ')}\n" for index, entry in enumerate(entries))


def as_json(entries, wrapped=False):
    numbered = [{"gpu": index, **entry} for index, entry in enumerate(entries)]
    return json.dumps({"gpu_data": numbered} if wrapped else numbered, indent=4) + "\n"


def _devices(modes):
    return [(gpu, part, mode) for gpu, mode in enumerate(modes) for part in range(DEVICES[mode[:3]])]


def _lines(entry, indent):
    return "".join(
        f"{indent}{key.upper()}:" + (f"\n{_lines(value, indent * 2)}" if isinstance(value, dict) else f" {value}\n")
        for key, value in entry.items()
    )
