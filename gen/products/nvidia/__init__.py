"""NVIDIA's GPU operator: MIG layouts, sharing, and the ClusterPolicy that points at both."""

from ...core.vendors import NVIDIA, plugin
from ...inventory import helm
from ...inventory.schema import Schema, choice, list_of, namespace, number, object_name, section, typed
from ...model.charts import CHARTS, OPERATOR, PLUGIN
from ...model.products import Product, Shared


def _sharing(description: str, fail: str) -> Schema:
    bounds: Schema = {"minimum": 1, "maximum": 1_000_000, "x-rule": "invalid-sharing"}
    options = section(
        f"{description} A number is short for `{{replicas: N}}`.",
        "replicas",
        replicas=number("How many pods share each device. 1 means no sharing.") | bounds,
        rename=typed("boolean", "Advertise `RESOURCE.shared` in place of `RESOURCE`.", default=False),
        failRequestsGreaterThanOne=typed("boolean", f"Fail a pod that asks for several replicas. Default: {fail}."),
    )
    return options | bounds | {"type": ["integer", "object"]}


_SLICES = typed("object", "Instances on each GPU, by profile.", additionalProperties=number("", minimum=0))

PRODUCT = Product(
    key="nvidia",
    schema=section(
        "NVIDIA's GPU operator.",
        namespace=namespace("Where it runs.", default="nvidia-gpu-operator"),
        clusterPolicy=object_name("Its ClusterPolicy.", default="gpu-cluster-policy"),
        migStrategy=choice(
            "How slices are advertised. If absent, `single` is assumed and checked on the cluster, but never written.",
            ["none", "single", "mixed"],
        ),
        helm=helm.schema(
            "nvidia",
            chart=choice(
                f"The operator, or the bare device plugin, whose default namespace is `{PLUGIN.namespace}`.",
                [chart.name for chart in CHARTS["nvidia"]],
                default=OPERATOR.name,
            ),
            daemonSet=object_name("The bare device plugin's DaemonSet.", default=PLUGIN.object_name),
        ),
    ),
    pool_keys={
        "mig": _SLICES
        | list_of(
            "NVIDIA MIG layout: a stock name such as `all-1g.10gb`, a mix for every GPU such as `{3g.40gb: 2}`, "
            "or a list of per-GPU entries. GPUs that are not listed stay whole, as all do without this key.",
            section(
                "",
                "devices slices",
                devices=list_of("GPU indexes, from 0.", {"type": "integer"}, type=["array", "integer"], minItems=1),
                slices=_SLICES,
            ),
            type=["string", "object", "array"],
        ),
        "timeSlicing": _sharing("Let pods take turns on each GPU or MIG instance, with no isolation.", "false"),
        "mps": _sharing("Share each whole GPU through NVIDIA's Multi-Process Service.", "true"),
    },
    reads=(plugin.DAEMON_SETS,),
    shared=(
        Shared(
            "clusterPolicy",
            NVIDIA.operator("", ""),
            lambda cluster: {"clusterpolicy": (cluster.nvidia.cluster_policy, "")},
            "Install NVIDIA's GPU operator, or set nvidia.clusterPolicy to its name.",
        ),
    ),
)
