"""NVIDIA's GPU operator: MIG layouts, sharing, and the ClusterPolicy that points at both."""

from ...core.vendors import NVIDIA
from ...core.vendors.nvidia import DAEMON_SETS
from ...inventory import helm
from ...inventory.schema import Schema, choice, list_of, namespace, number, object_name, section, text, typed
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

_TEXT = typed("string", "")
_TEXTS = list_of("", _TEXT, maxItems=100)
_FLAG = typed("boolean", "")
_NAME_OR_NONE = _TEXT | {"x-blank": 'write a name, or "" for none'}
_CONFIG_MAP = section("", name=_NAME_OR_NONE)
_VARIABLE = text("", "(?!ENABLE_(GPU_POD_EVICTION|AUTO_DRAIN)$).+", "another name, as only gpugen may drain a node")
_CONTAINER = {
    "repository": text(""),
    "image": text(""),
    "imagePullPolicy": choice("", ["Always", "IfNotPresent", "Never"]),
    "imagePullSecrets": _TEXTS,
    "env": list_of("", section("", "name", name=_VARIABLE, value=_TEXT), maxItems=100),
}
_SIDECAR = section("", enabled=_FLAG, version=text(""), args=_TEXTS, **_CONTAINER)
_MAPPING = typed("object", "", additionalProperties=_TEXT)
_PROBE_FIELDS = ("initialDelaySeconds", "periodSeconds", "timeoutSeconds", "failureThreshold", "successThreshold")
_PROBE = section("", **{field: number("", minimum=0) for field in _PROBE_FIELDS})
_DRIVER = section(
    "What the pools' drivers share: fields of an NVIDIADriver's spec, such as `repository`, `imagePullSecrets`, "
    "`kernelModuleType` and `rdma`. A change drains each pool that has a `driver`.",
    **_CONTAINER,
    args=_TEXTS,
    kernelModuleType=choice("", ["auto", "open", "proprietary"]),
    kernelModuleConfig=_CONFIG_MAP,
    certConfig=_CONFIG_MAP,
    repoConfig=_CONFIG_MAP,
    secretEnv=_NAME_OR_NONE,
    rdma=section("", enabled=_FLAG, useHostMofed=_FLAG),
    gds=_SIDECAR,
    gdrcopy=_SIDECAR,
    manager=section("", version=text(""), **_CONTAINER),
    hostNetwork=_FLAG,
    # The next four are there for a spec that has been copied. `check` explains the first two.
    version=_TEXT,
    usePrecompiled=_FLAG,
    driverType=choice("", ["gpu"]),
    tolerations=list_of("", _MAPPING, maxItems=100),
    priorityClassName=text(""),
    labels=_MAPPING,
    annotations=_MAPPING,
    resources=section("", requests=_MAPPING, limits=_MAPPING),
    startupProbe=_PROBE,
    livenessProbe=_PROBE,
    readinessProbe=_PROBE,
)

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
        driver=_DRIVER,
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
    reads=(DAEMON_SETS,),
    shared=(
        Shared(
            "clusterPolicy",
            NVIDIA.operator("", ""),
            lambda cluster: {"clusterpolicy": (cluster.nvidia.cluster_policy, "")},
            "Install NVIDIA's GPU operator, or set nvidia.clusterPolicy to its name.",
        ),
    ),
)
