"""Short ways to write what goes into a decision, and to read what comes out."""

import json
from dataclasses import replace

from gen.core.kube.actions import AdvanceNode, EditObject, Evict
from tests.harness.objects import MIRROR, manifest
from tests.harness.simulators import nvidia

MIG, MIG_STATE = "nvidia.com/mig.config", "nvidia.com/mig.config.state"
PROFILE, PROFILE_STATE = "dcm.amd.com/gpu-config-profile", "dcm.amd.com/gpu-config-profile-state"
SHARING, UPGRADE = "nvidia.com/device-plugin.config", "nvidia.com/gpu-driver-upgrade-state"

STATIC = {"annotations": {MIRROR: "a-hash"}}
DAEMON = {"ownerReferences": [{"kind": "DaemonSet", "name": "daemon"}]}
TOLERANT = [{"operator": "Exists"}]


def a100(*nodes, **keys):
    """A pool of these nodes, each with one A100. Keys are the inventory's."""
    return {"gpu": "A100-80GB", "gpusPerNode": 1, **({} if "selector" in keys else {"nodes": nodes or ["n"]}), **keys}


def mi300x(*nodes, **keys):
    return a100(*nodes, **keys) | {"gpu": "MI300X", "gpusPerNode": 8}


def inventory(*pools, **sections):
    """An inventory whose pools are named a, b, c and so on."""
    document = {"pools": dict(zip("abcdefgh", pools, strict=False)), **sections}
    return "".join(f"{key}: {json.dumps(value)}\n" for key, value in document.items())


def own_file(cluster, component, files, **reference):
    """Point an operand of NVIDIA's operator at a ConfigMap of the user's."""
    data = {name: json.dumps({"version": "v1", **content}) for name, content in files.items()}
    cluster.create(manifest("ConfigMap", f"team-{component}", nvidia.NAMESPACE, data=data))
    cluster.edit_cluster_policy({component: {"config": {"name": f"team-{component}", **reference}}})
    cluster.settle()


def summary(status):
    """A node's state and reason code, such as `draining PodsRunning`."""
    return f"{status.state} {status.reason.code}" if status.reason else str(status.state)


def states(decision):
    return {name: summary(status) for name, status in decision.nodes.items()}


def refusals(decision):
    return [refusal.code for refusal in decision.refusals]


def actions(decision):
    """Each action in a few words, such as `n: GpuDrainStarted`, `n: edit`, `evict job` or `edit gpugen-state`."""

    def words(action):
        if isinstance(action, Evict):
            return f"{'try' if action.is_trial else 'evict'} {action.pod.name}"
        if isinstance(action, EditObject):
            return f"edit {action.ref.name}"
        if isinstance(action, AdvanceNode):
            return f"{action.before.name}: {action.event.code if action.event else 'step'}"
        return f"{action.before.name}: edit"

    def is_note(action):
        if not (isinstance(action, AdvanceNode) and action.before.rollout and action.after.rollout):
            return False
        noted = action.before.rollout._replace(wait=action.after.rollout.wait)
        return replace(action.before, progress=noted) == action.after

    return [words(action) for action in decision.actions if not is_note(action)]


def reaches(wanted, node="n"):
    """A condition for `agent.run`: the node is in this state, and has this reason if one is given."""
    return lambda decision: node in decision.nodes and wanted in (states(decision)[node], decision.nodes[node].state)


def journey(agent, node="n"):
    """Run to the end, and return each state and reason that the node went through."""
    seen = []

    def note(decision):
        if (state := states(decision).get(node)) and seen[-1:] != [state]:
            seen.append(state)
        return decision.requeue_at is None

    agent.run(note, seconds=5)
    return seen
