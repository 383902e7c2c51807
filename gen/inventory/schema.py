"""The inventory's JSON Schema: the one home of its keys, descriptions and defaults.

Two keywords are gpugen's own. `x-rule` names the rule that a bad value breaks, and `x-form` says in words what a
pattern asks for.
"""

from typing import Any

from .. import limits
from ..hardware.dcgm import TYPES

Schema = dict[str, Any]

EFFECTS = ["NoSchedule", "PreferNoSchedule", "NoExecute"]
NAME = "[A-Za-z0-9]([A-Za-z0-9._-]{0,61}[A-Za-z0-9])?"
NAME_FORM = "at most 63 letters, digits, '-', '_' and '.', starting and ending with a letter or digit"
SUBDOMAIN = r"(?=.{1,253}$)[a-z0-9]([a-z0-9-]*[a-z0-9])?(\.[a-z0-9]([a-z0-9-]*[a-z0-9])?)*"
SUBDOMAIN_FORM = "lower-case letters, digits, '-' and '.', starting and ending with a letter or digit"

# Left blank, these could mean "on" or "off", and `pools: {}` uninstalls.
NEVER_BLANK = {
    "pools": "add a pool, or write `pools: {}` to have the agent undo everything",
    "scheduler": "write `scheduler: {}` to turn bin packing on, or remove the key",
}


def _typed(kind: str | list[str], description: str, **more: Any) -> Schema:
    return {"type": kind, **({"description": description} if description else {}), **more}


def _text(description: str, pattern: str = "", form: str = "", rule: str = "", **more: Any) -> Schema:
    if pattern:
        more |= {"pattern": f"^(?:{pattern})$(?!\\n)", "x-form": form}  # Python's $ would let a final newline pass
    return _typed("string", description, minLength=1) | more | ({"x-rule": rule} if rule else {})


def _choice(description: str, choices: list[str], **more: Any) -> Schema:
    return _typed("string", description, enum=choices, **more)


def _number(description: str, minimum: int = 1, maximum: int = 1_000_000, **more: Any) -> Schema:
    return _typed("integer", description, minimum=minimum, maximum=maximum) | more


def _list(description: str, items: Schema, **more: Any) -> Schema:
    return _typed("array", description, items=items) | more


def _section(description: str, required: str = "", /, **properties: Schema) -> Schema:
    section = _typed("object", description, properties=properties, additionalProperties=False)
    return section | ({"required": required.split()} if required else {})


def _named(description: str, values: Schema, **more: Any) -> Schema:
    names = _text("", NAME, NAME_FORM, "invalid-name")
    return _typed("object", description, propertyNames=names, additionalProperties=values, **more)


def _object_name(description: str, **more: Any) -> Schema:
    return _text(description, SUBDOMAIN, SUBDOMAIN_FORM, "invalid-name", **more)


def _namespace(description: str, **more: Any) -> Schema:
    form = "at most 63 lower-case letters, digits and '-', starting and ending with a letter or digit"
    return _text(description, "[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?", form, "invalid-name", **more)


def _word(description: str, **more: Any) -> Schema:
    return _text(description, r"[!-~]{1,1000}", "one word of plain ASCII, without spaces", **more)


def _duration(description: str, default: str) -> Schema:
    pattern = "(?=.)([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?"
    return _text(description, pattern, "a time with its unit, such as 90s, 45m or 1h30m", default=default)


# Editors see `010` or `true` as a number or a boolean; gpugen keeps the text.
_AS_TYPED = ["string", "number", "boolean"]


def _labels(description: str, **more: Any) -> Schema:
    value = {"type": _AS_TYPED, "x-form": 'text; write "" for an empty value, or "null" in quotes'}
    return _typed("object", description, additionalProperties=value, maxProperties=100, **more)


def _sharing(description: str, fail: str) -> Schema:
    bounds: Schema = {"minimum": 1, "maximum": 1_000_000, "x-rule": "invalid-sharing"}
    section = _section(
        f"{description} A number is short for `{{replicas: N}}`.",
        "replicas",
        replicas=_number("How many pods share each device. 1 means no sharing.") | bounds,
        rename=_typed("boolean", "Advertise `RESOURCE.shared` in place of `RESOURCE`.", default=False),
        failRequestsGreaterThanOne=_typed("boolean", f"Fail a pod that asks for several replicas. Default: {fail}."),
    )
    return section | bounds | {"type": ["integer", "object"]}


_SLICES = _typed("object", "Instances on each GPU, by profile.", additionalProperties=_number("", minimum=0))

_POOL = _section(
    "Nodes with the same GPUs, layout, labels and taints.",
    "gpu gpusPerNode",
    gpu=_text("The model: a name, alias or product label from `gpugen gpus`, in any letter case."),
    gpusPerNode=_number("Physical GPUs in each node.", maximum=limits.GPUS_PER_NODE),
    nodes=_list(
        "Node names. A range such as `gpu-[01-04,07]` keeps its zero padding.",
        {"type": "string"},
        type=["array", "string"],
    ),
    selector=_labels("In place of `nodes`: labels that pick the nodes, for autoscaled pools.", minProperties=1),
    expectedNodes=_number("How many nodes the `selector` usually picks. For capacity figures only.", minimum=0),
    mig=_SLICES
    | _list(
        "NVIDIA MIG layout: a stock name such as `all-1g.10gb`, a mix for every GPU such as `{3g.40gb: 2}`, "
        "or a list of per-GPU entries. GPUs that are not listed stay whole, as all do without this key.",
        _section(
            "",
            "devices slices",
            devices=_list("GPU indexes, from 0.", {"type": "integer"}, type=["array", "integer"], minItems=1),
            slices=_SLICES,
        ),
        type=["string", "object", "array"],
    ),
    partition=_list(
        "AMD partition: a pair such as `CPX/NPS4` for every GPU, or a list of pairs with counts, in GPU order.",
        _section(
            "",
            "count mode",
            count=_number("How many GPUs.", maximum=limits.GPUS_PER_NODE) | {"x-rule": "invalid-partition"},
            mode=_text("A compute and a memory mode, such as `CPX/NPS1`."),
        ),
        type=["string", "array"],
    ),
    timeSlicing=_sharing("Let pods take turns on each GPU or MIG instance, with no isolation.", "false"),
    mps=_sharing("Share each whole GPU through NVIDIA's Multi-Process Service.", "true"),
    configAliases=_list(
        "MIG, sharing or AMD config names that already mean this pool's layout. A node that carries one, and "
        "advertises the right resources, is relabelled without a drain.",
        _text("", NAME, NAME_FORM, "invalid-name"),
        maxItems=100,
    ),
    labels=_labels("Labels for the nodes. Values are kept as typed."),
    taints=_list(
        "Taints for the nodes: `key=value:Effect` as for `oc adm taint`, or `{key, value, effect}`.",
        _section(
            "",
            "key effect",
            key=_text("The taint's key."),
            value=_typed(_AS_TYPED, "The taint's value."),
            effect=_choice("What happens to pods that do not tolerate it.", EFFECTS) | {"x-rule": "invalid-taint"},
        )
        | {"type": ["string", "object"]},
        maxItems=50,
    ),
)

_RUNTIME = _section(
    "A custom runtime definition. Its `nodeAffinity` and `tolerations` are derived from its pools.",
    "pools",
    base=_text("The definition on the cluster to start from, such as `jupyter-231n-pygpu`."),
    baseFile=_text("In place of `base`: a downloaded definition (JSON), in the file shape or the API shape."),
    displayName=_text("What users see. Default: the runtime's name.", maxLength=300),
    pools=_list("The pools that its pods run on.", _text(""), minItems=1),
    maxGpus=_number("The most GPUs that a user should ask for. Only the checks use it.", default=1),
)

_MODEL = _section(
    "A GPU model. For a model that the catalogue has, give only what differs.",
    like=_text("A model to copy everything from, but for its aliases, products and ids."),
    vendor=_choice("Who makes it. Default: `nvidia`.", ["nvidia", "amd"]),
    memoryGB=_number("Memory of one GPU."),
    aliases=_list("Other names for `gpu`.", _text("")),
    products=_list("Values of the node's product label.", _text("", NAME, NAME_FORM)),
    pciIds=_list("PCI device ids.", _text("", "[0-9A-Fa-f]{4}", "four hex digits, such as 20B2", type=_AS_TYPED)),
    migProfiles=_list("Every MIG profile, up to the 7g or 4g one that fills the GPU.", _text(""), maxItems=20),
    stockGaps=_list("Stock names that NVIDIA's own config file gets wrong on this model.", _text("")),
    mpsReplicas=_number("The most MPS replicas. Default: 48."),
    computeDies=_number("AMD: the devices that CPX makes of one GPU.", maximum=64),
    partitions=_list("AMD: the supported pairs, such as `CPX/NPS4`.", _text("")),
    note=_text("Shown by `gpugen gpus`."),
    source=_text("Where the figures come from."),
)

_CRON_FIELD = "[0-9A-Za-z*?,/-]+"

INVENTORY: Schema = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "title": "gpugen inventory",
} | _section(
    "The GPU nodes of one cluster, and what depends on them.",
    "version pools",
    version=_typed("integer", "The version of this format.", enum=[1]) | {"x-form": "`version: 1`"},
    extends=_list(
        "Files to start from, later ones winning. Mappings merge, lists replace, and `null` removes.",
        _text(""),
        type=["array", "string"],
    ),
    openshift=_text(
        "The OpenShift release. Leave it out on plain Kubernetes.",
        r"[0-9]{1,2}\.[0-9]{1,3}(\.[0-9]{1,4})?",
        "a release such as 4.20",
        type=["string", "number"],
    ),
    pools=_named("The pools, by name. `{}` with no other section uninstalls.", _POOL, maxProperties=1000),
    nvidia=_section(
        "NVIDIA's GPU operator.",
        namespace=_namespace("Where it runs.", default="nvidia-gpu-operator"),
        clusterPolicy=_object_name("Its ClusterPolicy. Helm calls it `cluster-policy`.", default="gpu-cluster-policy"),
        migStrategy=_choice(
            "How slices are advertised. If absent, `single` is assumed and checked on the cluster, but never written.",
            ["single", "mixed"],
        ),
    ),
    amd=_section(
        "AMD's GPU operator.",
        namespace=_namespace("Where it runs.", default="openshift-amd-gpu"),
        deviceConfig=_object_name("Its DeviceConfig.", default="default"),
        resourceNaming=_choice(
            "How partitions are advertised. If absent, `single` is assumed and checked, but never written.",
            ["single", "mixed"],
        ),
        configManagerImage=_word(
            "Device Config Manager's image, set only where the DeviceConfig names none.",
            default="docker.io/rocm/device-config-manager:v1.5.1",
        ),
    ),
    cloudPak=_section(
        "IBM Cloud Pak for Data (Software Hub).",
        url=_text(
            "Its route. With `credentialsSecret`, the agent uploads the runtimes.",
            r"https://[A-Za-z0-9.-]+(:[0-9]{1,5})?/?",
            "https:// and a host, with no path or credentials",
        ),
        credentialsSecret=_object_name(
            "Your Secret in the agent's namespace, with the keys `username`, `apiKey` and optionally `ca.crt`."
        ),
        placement=_choice(
            "Where `nodeAffinity` and `tolerations` go in an API-shape definition. IBM does not say; the default is "
            "inferred from the other pod settings.",
            ["launch_configuration", "entity"],
            default="launch_configuration",
        ),
        runtimes=_named("Custom runtime definitions, by name.", _RUNTIME),
    ),
    scheduler=_section(
        "IBM's scheduling service. `{}` turns bin packing on.",
        namespace=_namespace("Where it runs; `oc get scheduling -A` tells.", default="ibm-cpd-scheduler"),
        nodePreference=_word("The tie-breaker between nodes. Passed on as given.", default="MoreGPURequest"),
        baseFile=_text(
            "An export of its ConfigMap, to render whole for Argo CD to own. Without it, one line is edited."
        ),
    ),
    monitoring=_section(
        "NVIDIA's DCGM exporter.",
        dashboard=_typed("boolean", "Install the OpenShift console plugin and export its metrics.", default=False),
        metrics=_list(
            "Fields to export besides the exporter's defaults: a name, or `{name, type, help}`.",
            _section(
                "",
                "name",
                name=_text("The DCGM field."),
                type=_choice("The Prometheus type. Default: by the name.", list(TYPES)) | {"x-rule": "invalid-metric"},
                help=_text("The help text, without commas or double quotes.", maxLength=300),
            )
            | {"type": ["string", "object"]},
            maxItems=500,
        ),
    ),
    conductor=_section(
        "IBM Spectrum Conductor.",
        services=_named(
            "Service profiles to give GPUs, by service name.",
            _section(
                "",
                "baseFile",
                baseFile=_text("The profile, as written by `egosh service view NAME -p`."),
                gpusPerInstance=_number("GPUs for each service instance.", default=1),
                exclusive=_typed("boolean", "Whether the GPUs are in exclusive mode.", default=False),
            ),
        ),
    ),
    rollout=_section(
        "How disruptive changes reach the nodes.",
        maxUnavailable=_text(
            "How many nodes may be out at once: a number, or a percentage of the nodes (rounded down, never to 0).",
            "([1-9][0-9]?|100)%",
            "a number from 1, or a percentage such as 25%",
            type=["integer", "string"],
            minimum=1,
            default=1,
        ),
        busyNodes=_choice(
            "Wait for pods to finish, or evict them within their budgets.", ["wait", "evict"], default="wait"
        ),
        timeout=_duration("How long one node may take to empty, and again to come back.", "60m"),
        allowDriverRestart=_typed(
            "boolean",
            "Let a new taint's toleration restart the GPU operator's pods, the driver too, while GPU pods run.",
            default=False,
        ),
        configDelay=_duration("How long a kubelet may take to show a pod a changed ConfigMap.", "90s"),
    ),
    agent=_section(
        "The Job that edits nodes and shared objects.",
        namespace=_namespace("Where it runs.", default="gpugen"),
        image=_word(
            "Any image with `python3` 3.11 or later.",
            default="registry.access.redhat.com/ubi9/python-312-minimal:9.7-1764607194",
        ),
        schedule=_text(
            "When it also runs between syncs, to label new nodes, undo drift and resume rollouts. `false` for never.",
            f"{_CRON_FIELD}( +{_CRON_FIELD}){{4}}|@(hourly|daily|midnight|weekly|monthly|yearly|annually)",
            'five cron fields such as "*/15 * * * *", or false',
            type=["string", "boolean"],
            default="*/15 * * * *",
        ),
    ),
    ownedInGit=_list(
        "Objects that another Application owns. The agent only checks them, and the overlay offers a Component.",
        _choice("", ["clusterPolicy", "deviceConfig", "console"]),
    ),
    argocd=_section(
        "Render an Argo CD Application for this cluster.",
        "repoURL",
        repoURL=_text(
            "This repository, as Argo CD knows it.",
            r"(?![^/]*//[^/]*:[^/]*@)[!-~]{1,1000}",
            "a URL without spaces or a password; Argo CD keeps credentials in a Secret",
        ),
        revision=_word("The branch, tag or commit to follow.", default="main", type=["string", "number"]),
        server=_text(
            "The cluster, as Argo CD knows it.",
            "https?://[!-~]{1,1000}",
            "the API server's URL, such as https://api.example.com:6443",
            default="https://kubernetes.default.svc",
        ),
        namespace=_namespace("Where Argo CD runs. Default: `openshift-gitops` on OpenShift, else `argocd`."),
        path=_text("The overlays folder, from the repository's root.", default="overlays"),
    ),
    catalog=_named("GPU models to add or correct, by name.", _MODEL, maxProperties=100),
    allow=_list(
        "Findings to waive.",
        _section(
            "",
            "rule reason",
            rule=_text("The rule's name."),
            pool=_text("Only for this pool."),
            runtime=_text("Only for this runtime."),
            reason=_text("Why it is all right here."),
        ),
    ),
)


def at(*path: str) -> Schema:
    """The schema of a key. Any name will do for a pool, a runtime or a service."""
    schema = INVENTORY
    for key in path:
        schema = schema["properties"][key] if "properties" in schema else schema["additionalProperties"]
    return schema
