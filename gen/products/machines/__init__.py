"""OpenShift's MachineSets, whose nodes are born into their pool, and the MachineAutoscalers that scale them."""

from ...core.kube.documents import Ref
from ...core.kube.names import MACHINE_NAMESPACE as NAMESPACE
from ...inventory.schema import label_name, list_of, number, section
from ...model.products import Kind, Product, Shared

AUTOSCALER = Kind("autoscaling.openshift.io", "MachineAutoscaler", resource="machineautoscalers")
CLUSTER_AUTOSCALERS = Ref("autoscaling.openshift.io/v1", "ClusterAutoscaler", "clusterautoscalers", "")


def patch_name(machine_set: str) -> str:
    return f"machineset-{machine_set}"


PRODUCT = Product(
    key="machineSets",
    schema={},
    pool_keys={
        "machineSets": list_of(
            "In place of `nodes`: OpenShift MachineSets that exist already. Their new nodes start in the pool.",
            label_name(""),
            type=["array", "string"],
            minItems=1,
            maxItems=50,
        ),
        "autoscale": section(
            "Render a MachineAutoscaler for each of the `machineSets`.",
            "min max",
            min=number("The fewest nodes of each set.", minimum=0, maximum=10_000),
            max=number("The most nodes of each set.", maximum=10_000),
        ),
    },
    described_keys=("machineSets", "autoscale"),
    owns=(AUTOSCALER,),
    shared=(
        Shared(
            "machineSets",
            Ref("machine.openshift.io/v1beta1", "MachineSet", "machinesets", ""),
            lambda cluster: {patch_name(name): (name, NAMESPACE) for p in cluster.pools for name in p.machine_sets},
            f"gpugen creates none. Correct its name, as `oc get machinesets -n {NAMESPACE}` spells it.",
        ),
    ),
    reads=(
        Ref("machine.openshift.io/v1beta1", "Machine", "machines", ""),
        CLUSTER_AUTOSCALERS,
    ),
)
