"""What gpugen 0.1 (988ea76) and 0.2 (48dc595) stored. Users' clusters and repositories hold the same: edit none of it.

Each release's own agent ran on the memory cluster until a moment of a rollout, and was then stopped as by SIGTERM.
`RELEASE/*.yaml` has each such moment by name: the inventory, the time, the layout that the GPUs really had, the Nodes,
the pods that matter, and every object that had changed.

`RELEASE/repository` has an inventory with every section, and what the release rendered, less the manifests.
"""

import copy
import functools
from datetime import datetime
from pathlib import Path

from ruamel.yaml import YAML

from tests.harness import seed
from tests.harness.objects import labels_of, name_of
from tests.harness.simulators import amd
from tests.memory import MemoryAgent, MemoryCluster

FOLDER = Path(__file__).parent
RELEASES = ("0.1", "0.2")


@functools.cache
def moments():
    """Return every stored moment, by a name such as `0.1/amd/draining`."""
    found = {}
    for file in sorted(FOLDER.glob("*/*.yaml")):
        for name, moment in YAML(typ="safe").load(file).items():
            found[f"{file.parent.name}/{file.stem}/{name}"] = moment
    return found


def upgraded(name):
    """Return a cluster as a release left it, and today's agent, just synced with the same inventory."""
    moment = copy.deepcopy(moments()[name])
    cluster = MemoryCluster()
    cluster.now = datetime.fromisoformat(moment["now"])
    agent = MemoryAgent(cluster)
    for obj in (*seed.scheduler(), *moment["objects"]):
        cluster.create(obj)
    for node in moment["nodes"]:
        _restore_node(cluster, node, _tuples(moment["gpus"][name_of(node)]))
    for pod in moment["pods"]:
        cluster.pods[pod["spec"]["nodeName"]][name_of(pod)] = pod
    agent.sync(moment["inventory"])
    return cluster, agent


def _restore_node(cluster, node, layout):
    name = name_of(node)
    host = cluster.add_amd_node(name) if amd.PRESENT in labels_of(node) else cluster.add_nvidia_node(name)
    booted = cluster.nodes[name]
    node["metadata"]["resourceVersion"] = booted["metadata"]["resourceVersion"]
    cluster.nodes[name], host.layout = node, layout
    cluster.watcher.count_as_agents(name, node)
    cluster.watcher.step("MODIFIED", node, by_agent=False)
    if host.state_label not in labels_of(node):  # the operator has yet to act on the layout's label
        host.notice(booted, node)


def _tuples(value):
    return tuple(map(_tuples, value)) if isinstance(value, list) else value
