"""The inventory's JSON Schema: gpugen's own keys with their descriptions and defaults, and those of the products."""

from typing import Any

from ..model.cluster import DAYS, STALLED_AFTER_SECONDS
from ..products import PRODUCTS, SHARED
from ..text import limits
from .schema_parts import (
    DURATION,
    EFFECTS,
    NAME,
    NAME_FORM,
    Schema,
    choice,
    cpu,
    duration,
    list_of,
    memory,
    named,
    namespace,
    number,
    section,
    text,
    typed,
    word,
)

# Editors see `010` or `true` as a number or a boolean; gpugen keeps the text.
_AS_TYPED = ["string", "number", "boolean"]


def _labels(description: str, **more: Any) -> Schema:
    value = {"type": _AS_TYPED, "x-form": 'text; write "" for an empty value, or "null" in quotes'}
    return typed("object", description, additionalProperties=value, maxProperties=100, **more)


_TIME = "([01]?[0-9]|2[0-3]):[0-5][0-9]"
_WINDOW = section(
    "",
    "from to",
    days=list_of("The days on which it opens. Default: all.", choice("", list(DAYS)), minItems=1),
    **{"from": text("When it opens.", _TIME, 'a time of day such as "22:00"')},
    to=text(
        "When it closes. A time that is not after `from` is on the next day.",
        f"{_TIME}|24:00",
        'a time such as "06:00"',
    ),
    timeZone=text("A name such as `Europe/Paris`.", default="UTC"),
)

_ROLLOUT = {
    "maxUnavailable": text(
        "How many nodes may be unavailable at once: a number, or a percentage of the nodes (rounded down, never to 0).",
        "([1-9][0-9]?|100)%",
        "a number from 1, or a percentage such as 25%",
        type=["integer", "string"],
        minimum=1,
        default=1,
    ),
    "busyNodes": choice(
        "On a node with GPU pods: wait for them, or evict them within their disruption budgets.",
        ["wait", "evict"],
        default="wait",
    ),
    "timeout": duration("How long a node may take to drain. It gets the same time again to apply its layout.", "60m"),
    "windows": list_of("A drain starts only inside one of these. With none, at any time.", _WINDOW, maxItems=50),
    "canary": section(
        "In each changed pool, change a few nodes first, and wait before the rest.",
        nodes=number("How many nodes change first. `0` for no canary.", minimum=0, default=1),
        soak=text(
            "How long to wait after them, or `manual` to wait for `gpugen resume`.",
            f"{DURATION}|[Mm]anual",
            "a time with its unit, such as 30m or 2h, or manual",
            default="30m",
        ),
    ),
    "waitFor": _labels("With `busyNodes: evict`, a pod that has all these labels is waited for, not evicted."),
}

_POOL = section(
    "Nodes with the same GPUs, layout, labels and taints.",
    "gpu gpusPerNode",
    gpu=text("The model: a name, alias or product label from `gpugen gpus`, in any letter case."),
    gpusPerNode=number("Physical GPUs in each node.", maximum=limits.GPUS_PER_NODE),
    nodes=list_of(
        "Node names. A range such as `gpu-[01-04,07]` keeps its zero padding.",
        {"type": "string"},
        type=["array", "string"],
    ),
    selector=_labels("In place of `nodes`: labels that pick the nodes, for a cloud's node group.", minProperties=1),
    expectedNodes=number(
        "How many nodes the `selector` or the `machineSets` usually give. Used for capacity and percentages. "
        "Default: the most that `autoscale` allows.",
        minimum=0,
    ),
    **{key: schema for product in PRODUCTS.values() for key, schema in product.pool_keys.items()},
    configAliases=list_of(
        "MIG, sharing or AMD config names that already mean this pool's layout. A node that carries one, and "
        "advertises the right resources, is relabelled without a drain.",
        text("", NAME, NAME_FORM, "invalid-name"),
        maxItems=100,
    ),
    labels=_labels("Labels for the nodes. Values are kept as typed."),
    taints=list_of(
        "Taints for the nodes: `key=value:Effect` as for `oc adm taint`, or `{key, value, effect}`.",
        section(
            "",
            "key effect",
            key=text("The taint's key."),
            value=typed(_AS_TYPED, "The taint's value."),
            effect=choice("What happens to pods that do not tolerate it.", EFFECTS) | {"x-rule": "invalid-taint"},
        )
        | {"type": ["string", "object"]},
        maxItems=50,
    ),
    outOfService=list_of(
        "Nodes under repair. They keep their labels and taints, are never drained, may be absent, and add no capacity.",
        {"type": "string"},
        type=["array", "string"],
    ),
    rollout=section(
        "Settings that differ from the cluster's `rollout`. A `maxUnavailable` here counts only this pool's nodes.",
        **_ROLLOUT,
    ),
    remove=section(
        "Labels and taints to remove from the nodes, whoever set them.",
        labels=list_of("Label keys.", text(""), maxItems=100),
        taints=list_of("Taints, as `key:Effect`. Any value matches.", text(""), maxItems=50),
    ),
)

_MODEL = section(
    "A GPU model. For a model that the catalogue has, give only what differs.",
    like=text("A model to copy from. Its aliases, products and PCI ids are not copied."),
    vendor=choice("Who makes it. Default: `nvidia`.", ["nvidia", "amd"]),
    memoryGB=number("Memory of one GPU."),
    aliases=list_of("Other names for `gpu`.", text("")),
    products=list_of("Values of the node's product label.", text("", NAME, NAME_FORM)),
    pciIds=list_of("PCI device ids.", text("", "[0-9A-Fa-f]{4}", "four hex digits, such as 20B2", type=_AS_TYPED)),
    migProfiles=list_of("Every MIG profile, up to the 7g, 4g or 2g one that fills the GPU.", text(""), maxItems=20),
    stockGaps=list_of("Stock names that NVIDIA's own config file gets wrong on this model.", text("")),
    mpsReplicas=number("The maximum number of MPS replicas. Default: 48."),
    profiling=typed("boolean", "Whether DCGM's `PROF` metrics work on it. Default: true."),
    computeDies=number("AMD: how many devices one GPU becomes under CPX.", maximum=64),
    partitions=list_of("AMD: the supported pairs, such as `CPX/NPS4`.", text("")),
    note=text("Shown by `gpugen gpus`."),
    source=text("Where the figures come from."),
)

_CRON_FIELD = "[0-9A-Za-z*?,/-]+"

INVENTORY: Schema = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "title": "gpugen inventory",
} | section(
    "The GPU nodes of one cluster, and what depends on them.",
    "version pools",
    version=typed("integer", "The version of this format.", enum=[1]) | {"x-form": "`version: 1`"},
    extends=list_of(
        "Files to inherit from. Later ones override earlier ones. Mappings merge, lists replace, and `null` removes.",
        text(""),
        type=["array", "string"],
    ),
    openshift=text(
        "The OpenShift release. Leave it out on plain Kubernetes.",
        r"[0-9]{1,2}\.[0-9]{1,3}(\.[0-9]{1,4})?",
        "a release such as 4.20",
        type=["string", "number"],
    ),
    pools=named("The pools, by name. `{}` with no other section uninstalls.", _POOL, maxProperties=1000)
    | {"x-blank": "add a pool, or write `pools: {}` to have the agent undo everything"},
    **{product.key: product.schema for product in PRODUCTS.values() if product.schema},
    rollout=section(
        "How disruptive changes reach the nodes.",
        **_ROLLOUT,
        allowDriverRestart=typed(
            "boolean",
            "Allow a new taint while GPU pods run. Adding its toleration restarts the GPU operator's pods and drivers.",
            default=False,
        ),
        configDelay=duration("How long to wait for a changed ConfigMap to reach the pods that mount it.", "90s"),
        stalledAfter=duration(
            "Report a rollout as stalled after this long without progress while it is allowed to run.",
            f"{STALLED_AFTER_SECONDS // 3600}h",
        ),
    ),
    agent=section(
        "The Job that edits nodes and shared objects.",
        namespace=namespace("Where it runs.", default="gpugen"),
        image=word(
            "Any image with `python3` 3.11 or later.",
            default="registry.access.redhat.com/ubi9/python-312-minimal:9.7-1764607194",
        ),
        schedule=text(
            "When it also runs between syncs, to label new nodes, undo drift and resume rollouts. `false` for never.",
            f"{_CRON_FIELD}( +{_CRON_FIELD}){{4}}|@(hourly|daily|midnight|weekly|monthly|yearly|annually)",
            'five cron fields such as "*/15 * * * *", or false',
            type=["string", "boolean"],
            default="*/15 * * * *",
        ),
        resources=section(
            "Its pod's resources. What you leave out keeps its default.",
            requests=section(
                "Its resource requests.",
                cpu=cpu("Cores.", default="50m"),
                memory=memory("Memory.", default="128Mi"),
            ),
            limits=section(
                "Its resource limits.",
                cpu=cpu("Cores. No limit by default."),
                memory=memory("Memory.", default="512Mi"),
            ),
        ),
    ),
    ownedInGit=list_of(
        "Objects that another Application owns. The agent only checks them, and the overlay offers a Component.",
        choice("", [shared.key for shared in SHARED]),
    ),
    argocd=section(
        "Render an Argo CD Application for this cluster.",
        "repoURL",
        repoURL=text(
            "This repository, as Argo CD knows it.",
            r"(?![^/]*//[^/]*:[^/]*@)[!-~]{1,1000}",
            "a URL without spaces or a password; Argo CD keeps credentials in a Secret",
        ),
        revision=word("The branch, tag or commit to follow.", default="main", type=["string", "number"]),
        server=text(
            "The cluster, as Argo CD knows it.",
            "https?://[!-~]{1,1000}",
            "the API server's URL, such as https://api.example.com:6443",
            default="https://kubernetes.default.svc",
        ),
        namespace=namespace("Where Argo CD runs. Default: `openshift-gitops` on OpenShift, else `argocd`."),
        path=text("The overlays folder, from the repository's root.", default="overlays"),
    ),
    catalog=named("GPU models to add or correct, by name.", _MODEL, maxProperties=100),
    allow=list_of(
        "Findings to waive.",
        section(
            "",
            "rule reason",
            rule=text("The rule's name."),
            pool=text("Only for this pool."),
            **{key: text(f"Only for this {key}.") for product in PRODUCTS.values() for key in product.waiver_keys},
            reason=text("Why the finding is acceptable here."),
        ),
    ),
)


def at(*path: str) -> Schema:
    """Return the schema of a key. Where users pick the names, as for pools, any name will do."""
    schema = INVENTORY
    for key in path:
        schema = schema["properties"][key] if "properties" in schema else schema["additionalProperties"]
    return schema
