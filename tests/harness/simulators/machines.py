"""OpenShift's machine controllers, after pkg/controller/machineset and nodelink of openshift/machine-api-operator."""

import copy

from ..api import ignoring
from ..objects import dig, labels_of, manifest, name_of, taints_of

NAMESPACE = "openshift-machine-api"
NODELINK = "nodelink-controller"
ANNOTATION = "machine.openshift.io/machine"


def machine_set(name, labels=None, taints=(), gpus=1):
    """A set as the installer and a cloud's provider leave it. `labels` and `taints` are its owner's, for the nodes."""
    own = {"machine.openshift.io/cluster-api-machineset": name}
    node = {"metadata": {"labels": {"node-role.kubernetes.io/gpu": "", **(labels or {})}}}
    node |= {"providerSpec": {"value": {"instanceType": "large"}}} | ({"taints": list(taints)} if taints else {})
    spec = {"replicas": 0, "selector": {"matchLabels": own}, "template": {"metadata": {"labels": own}, "spec": node}}
    found = manifest("MachineSet", name, NAMESPACE, spec=spec)
    found["metadata"]["annotations"] = {"machine.openshift.io/GPU": str(gpus)}
    return found


def machine_of(machine_set):
    """A new Machine gets the template as it is now, and never hears of it again."""
    template, name = copy.deepcopy(machine_set["spec"]["template"]), name_of(machine_set)
    owner = {"apiVersion": "machine.openshift.io/v1beta1", "kind": "MachineSet", "name": name, "controller": True}
    owner["uid"] = machine_set["metadata"].get("uid", name)
    metadata = {"generateName": f"{name}-", "namespace": NAMESPACE, "ownerReferences": [owner], **template["metadata"]}
    return {"kind": "Machine", "metadata": metadata, "spec": template["spec"]}


def link(machine, node):
    """Return nodelink's patch for the node, or None. Labels and annotations overwrite; a taint is only ever added."""
    given = machine["spec"].get("metadata", {})
    wanted = {
        "labels": given.get("labels", {}),
        "annotations": {**given.get("annotations", {}), ANNOTATION: f"{NAMESPACE}/{name_of(machine)}"},
    }
    present = {"labels": labels_of(node), "annotations": dig(node, "metadata", "annotations", default={})}
    metadata = {part: dict(wanted[part].items() - present[part].items()) for part in wanted}
    taken = {(taint["key"], taint["effect"]) for taint in taints_of(node)}
    taints = [taint for taint in taints_of(machine) if (taint["key"], taint["effect"]) not in taken]
    if not (taints or any(metadata.values())):
        return None
    metadata["resourceVersion"] = node["metadata"]["resourceVersion"]
    return {"metadata": metadata} | ({"spec": {"taints": [*taints_of(node), *taints]}} if taints else {})


class Nodelink:
    """Runs after every change of a Node or a Machine. Here a node has the name of its Machine."""

    def __init__(self, sim, since):
        self.sim = sim
        sim.mirror.follow("Machine", since)

    def tick(self):
        for machine in self.sim.mirror.all("Machine"):
            node = self.sim.mirror.get("Node", name_of(machine))
            if patch := node and link(machine, node):
                self.sim.keep_ticking()
                with ignoring(404, 409):
                    self.sim.wrote(self.sim.api.patch("Node", name_of(node), patch, fieldManager=NODELINK))
