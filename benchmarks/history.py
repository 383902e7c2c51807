"""A month of saved days for `gpugen usage`, in which both a move of nodes and another layout would pay."""

import random
from datetime import date

from gen.observe.days import Folder
from tests.harness import history
from tests.harness.history import GPU, Node, Pod

MONTH = "2024-04"
KINDS = ("described", "managed")
_HOURS = 30 * 24
_SMALL, _LARGE = "nvidia.com/mig-1g.10gb", "nvidia.com/mig-3g.40gb"
# Each pool's part of the nodes, its layout, and for each resource the devices of a node and the part of them in use.
_POOLS = {
    "training": (0.6, "all-disabled", {GPU: (8, 1)}),
    "notebooks": (0.2, "all-1g.10gb", {_SMALL: (56, 0.25)}),
    "inference": (0.2, "{1g.10gb: 4, 3g.40gb: 1}", {_SMALL: (32, 0.25), _LARGE: (8, 1)}),
}


def write(folder, gpus, pods):
    """Write the days, and an inventory of each kind. Pods follow one another on a device, and some wait first."""
    chance, entries, devices, pools = random.Random(0), [], [], []
    for pool, (part, layout, resources) in _POOLS.items():
        number = round(gpus / 8 * part)
        pools.append(f'  {pool}: {{gpu: A100-80GB, gpusPerNode: 8, nodes: ["{pool}-[1-{number}]"], mig: {layout}')
        for node in (f"{pool}-{index + 1}" for index in range(number)):
            entries.append(Node(node, {name: offered for name, (offered, _) in resources.items()}, 0, _HOURS))
            for name, (offered, used) in resources.items():
                devices += [(node, name, used == 1)] * int(offered * used)
    for index, (node, resource, is_full) in enumerate(devices):
        turns = len(range(index, pods, len(devices)))
        edges = [0, *sorted(chance.sample(range(1, _HOURS), turns - 1)), _HOURS]
        for turn in range(turns):
            name, start = f"team-{chance.randrange(100)}/pod-{index}-{turn}", edges[turn]
            entries.append(Pod(name, node, start, edges[turn + 1], 1, resource))
            if is_full and chance.random() < 0.5:
                entries.append(Pod(name, None, max(start - chance.randrange(1, 16), 0), start, 1, resource))
    letters = "".join(chance.choices("BI", (4, 1), k=300))
    history.save(Folder(folder / "days", "prod"), date(2024, 4, 1), 30, entries, lambda _, steps: letters[:steps])
    for kind, end in zip(KINDS, (", describeOnly: true}\n", "}\n"), strict=True):
        (folder / kind).mkdir()
        text = "version: 1\nnvidia: {migStrategy: mixed}\npools:\n" + "".join(pool + end for pool in pools)
        (folder / kind / "prod.yaml").write_text(text)
