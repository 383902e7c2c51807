"""The inventory's JSON Schema: the pieces that it is built from, gpugen's own keys, and the whole with the products'.

Three keywords are gpugen's own. `x-rule` names the rule that a bad value breaks, `x-form` says in words what a pattern
asks for, and `x-blank` is the help for a key that must not be blank, as that could mean "on" or "off".
"""

import functools
import re
from typing import Any

from ..model.cluster import DAYS, STALLED_AFTER_SECONDS
from ..model.hardware.catalog import ARCHITECTURES
from ..model.products import Products
from ..text import limits, quantities

Schema = dict[str, Any]

EFFECTS = ["NoSchedule", "PreferNoSchedule", "NoExecute"]
HOW_TO_START = "start with `version: 1` and `pools:`; `gpugen init` writes an example"
_LAYOUT_KEYS = ("mig", "partition", "timeSlicing", "mps")
"""The keys of a pool that say how its GPUs are divided and shared."""
DURATION = "(?=.)([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?"
NAME = "[A-Za-z0-9]([A-Za-z0-9._-]{0,61}[A-Za-z0-9])?"
NAME_FORM = "at most 63 letters, digits, '-', '_' and '.', starting and ending with a letter or digit"
SUBDOMAIN = r"(?=.{1,253}$)[a-z0-9]([a-z0-9-]*[a-z0-9])?(\.[a-z0-9]([a-z0-9-]*[a-z0-9])?)*"
SUBDOMAIN_FORM = "lower-case letters, digits, '-' and '.', starting and ending with a letter or digit"
QUALIFIED = rf"[a-z0-9]([a-z0-9.-]{{0,251}}[a-z0-9])?/{NAME}"
"""A resource's name with its domain."""
# Editors see `010` or `true` as a number or a boolean; gpugen keeps the text.
_AS_TYPED = ["string", "number", "boolean"]


def as_dns_label(name: str) -> str:
    """Return a NAME, such as a pool's, in the letters that Kubernetes allows in any object's name."""
    return re.sub("[._]", "-", name.lower())


def typed(kind: str | list[str], description: str, **more: Any) -> Schema:
    return {"type": kind, **({"description": description} if description else {}), **more}


def text(description: str, pattern: str = "", form: str = "", rule: str = "", **more: Any) -> Schema:
    if pattern:
        more |= {"pattern": f"^(?:{pattern})$(?!\\n)", "x-form": form}  # Python's $ would let a final newline pass
    return typed("string", description, minLength=1) | more | ({"x-rule": rule} if rule else {})


def choice(description: str, choices: list[str], **more: Any) -> Schema:
    return typed("string", description, enum=choices, **more)


def number(description: str, minimum: int = 1, maximum: int = 1_000_000, **more: Any) -> Schema:
    return typed("integer", description, minimum=minimum, maximum=maximum) | more


def list_of(description: str, items: Schema, **more: Any) -> Schema:
    return typed("array", description, items=items) | more


def section(description: str, required: str = "", /, **properties: Schema) -> Schema:
    """Describe a mapping with fixed keys. `required` names some of them, with spaces between."""
    mapping = typed("object", description, properties=properties, additionalProperties=False)
    return mapping | ({"required": required.split()} if required else {})


def named(description: str, values: Schema, **more: Any) -> Schema:
    """Describe a mapping whose keys are names that the user picks."""
    names = text("", NAME, NAME_FORM, "invalid-name")
    return typed("object", description, propertyNames=names, additionalProperties=values, **more)


def object_name(description: str, **more: Any) -> Schema:
    return text(description, SUBDOMAIN, SUBDOMAIN_FORM, "invalid-name", **more)


def label_name(description: str) -> Schema:
    """Describe the name of an object that others refer to in a label."""
    return text(description, f"(?=.{{1,63}}$){SUBDOMAIN}", f"at most 63 {SUBDOMAIN_FORM}", "invalid-name")


def namespace(description: str, **more: Any) -> Schema:
    form = "at most 63 lower-case letters, digits and '-', starting and ending with a letter or digit"
    return text(description, "[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?", form, "invalid-name", **more)


def word(description: str, **more: Any) -> Schema:
    return text(description, r"[!-~]{1,1000}", "one word of plain ASCII, without spaces", **more)


def duration(description: str, default: str) -> Schema:
    return text(description, DURATION, "a time with its unit, such as 90s, 45m or 1h30m", default=default)


def amount(description: str, **more: Any) -> Schema:
    """Describe a Kubernetes quantity. Its reader asks `quantities.expected_form` whether it suits the resource."""
    form = "a quantity such as 64, 500m or 1.5Ti"
    return text(description, quantities.PATTERN, form, type=["string", "number"], **more)


def shares(description: str) -> Schema:
    """Describe a mapping that `model.shares` reads."""
    pattern, form = r"all|(100|[0-9]{1,2}(\.[0-9]{1,2})?)%", "a whole number, a percentage up to 100%, or all"
    share = text("", pattern, form, type=["integer", "string"], minimum=0, maximum=quantities.LARGEST)
    of_pool = share | {"type": ["integer", "string", "object"], "additionalProperties": share, "minProperties": 1}
    words = f"{description}: a count, a percentage (rounded down), `all`, or a mapping of these by resource."
    return named(words, of_pool, maxProperties=1000) | {"x-blank": "give a pool a share, as in `{training: 50%}`"}


def labels(description: str, **more: Any) -> Schema:
    value = {"type": _AS_TYPED, "x-form": 'text; write "" for an empty value, or "null" in quotes'}
    return typed("object", description, additionalProperties=value, maxProperties=100, **more)


def _taints(description: str) -> Schema:
    return list_of(
        description,
        section(
            "",
            "key effect",
            key=text("The taint's key."),
            value=typed(_AS_TYPED, "The taint's value."),
            effect=choice("What happens to pods that do not tolerate it.", EFFECTS) | {"x-rule": "invalid-taint"},
        )
        | {"type": ["string", "object"]},
        maxItems=50,
    )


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
    "waitFor": labels("With `busyNodes: evict`, a pod that has all these labels is waited for, not evicted."),
}

_MODEL = section(
    "A GPU model. For a model that the catalogue has, give only what differs.",
    like=text("A model to copy from. Its aliases, products and PCI ids are not copied."),
    vendor=choice("Who makes it. Default: `nvidia`.", ["nvidia", "amd"]),
    architecture=choice("NVIDIA: its generation, which decides the drivers that run it.", list(ARCHITECTURES)),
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


ROLLOUT = section(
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
)

_AGENT = section(
    "The Deployment that edits nodes and shared objects. `false` for no code in the cluster: you then label the nodes.",
    namespace=namespace("Where it runs.", default="gpugen"),
    image=word(
        "Any image with `python3` 3.11 or later.",
        default="registry.access.redhat.com/ubi9/python-312-minimal:9.7-1764607194",
    ),
    schedule=text(
        "`false`: run only after a merge, a pause or a resume. New nodes and hand edits then wait until one of those.",
        r"(\S+ +){4}\S+|@\w+",  # a cron schedule, which is ignored with a warning
        "true or false",
        type=["boolean", "string"],
        default=True,
    ),
    resources=section(
        "Its pod's resources. What you leave out keeps its default.",
        requests=section(
            "Its resource requests.",
            cpu=amount("Cores.", default="50m"),
            memory=amount("Memory.", default="128Mi"),
        ),
        limits=section(
            "Its resource limits.",
            cpu=amount("Cores. No limit by default."),
            memory=amount("Memory.", default="512Mi"),
        ),
    ),
)

_ARGOCD = section(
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
)


def _pool(products: Products) -> Schema:
    of_products = {key: schema for product in products for key, schema in product.pool_keys.items()}
    layout = {key: of_products[key] | {"description": f"As the pool's `{key}`."} for key in _LAYOUT_KEYS}
    return section(
        "Nodes with the same GPUs, layout, labels and taints.",
        "gpu gpusPerNode",
        gpu=text("The model: a name, alias or product label from `gpugen gpus`, in any letter case."),
        gpusPerNode=number("Physical GPUs in each node.", maximum=limits.GPUS_PER_NODE),
        nodes=list_of(
            "Node names. A range such as `gpu-[01-04,07]` keeps its zero padding.",
            {"type": "string"},
            type=["array", "string"],
        ),
        selector=labels("In place of `nodes`: labels that pick the nodes, for a cloud's node group.", minProperties=1),
        expectedNodes=number(
            "How many nodes the `selector` or the `machineSets` usually give. Used for capacity and percentages. "
            "Default: the most that `autoscale` allows.",
            minimum=0,
        ),
        **of_products,
        describeOnly=typed(
            "boolean",
            "Someone else divides and shares these GPUs, as the pool's keys describe. gpugen sets no layout, "
            "sharing or driver.",
            default=False,
        ),
        earlierLayouts=list_of(
            "What the pool had before, and nodes may still name. These configs stay in gpugen's ConfigMaps. "
            "The agent keeps such entries by itself.",
            section("", **layout),
            maxItems=20,
        ),
        configAliases=list_of(
            "MIG, sharing or AMD config names that already mean this pool's layout. A node that carries one, and "
            "advertises the right resources, is relabelled without a drain.",
            text("", NAME, NAME_FORM, "invalid-name"),
            maxItems=100,
        ),
        labels=labels("Labels for the nodes. Values are kept as typed."),
        taints=_taints("Taints for the nodes: `key=value:Effect` as for `oc adm taint`, or `{key, value, effect}`."),
        tolerate=_taints(
            "Taints that others set on the nodes, such as a cloud's for spot nodes. Its pods tolerate them."
        ),
        outOfService=list_of(
            "Nodes under repair. They keep their labels and taints, are never drained, may be absent, "
            "and add no capacity.",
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


@functools.cache
def of(products: Products) -> Schema:
    """Return the schema of a whole inventory."""
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "gpugen inventory",
    } | section(
        "The GPU nodes of one cluster, and what depends on them.",
        "version pools",
        version=typed("integer", "The version of this format.", enum=[1]) | {"x-form": "`version: 1`"},
        extends=list_of(
            "Files to inherit from. Later ones override earlier ones. Mappings merge, lists replace, and "
            "`null` removes.",
            text(""),
            type=["array", "string"],
        ),
        openshift=text(
            "The OpenShift release. Leave it out on plain Kubernetes.",
            r"[0-9]{1,2}\.[0-9]{1,3}(\.[0-9]{1,4})?",
            "a release such as 4.20",
            type=["string", "number"],
        ),
        pools=named("The pools, by name. `{}` with no other section uninstalls.", _pool(products), maxProperties=1000)
        | {"x-blank": "add a pool, or write `pools: {}` to have the agent undo everything"},
        **{product.key: product.schema for product in products if product.schema},
        rollout=ROLLOUT,
        agent=_AGENT | {"type": ["object", "boolean"]},
        ownedInGit=list_of(
            "Objects that another Application owns. The agent only checks them, and the overlay offers a Component.",
            choice("", [shared.key for shared in products.shared]),
        ),
        argocd=_ARGOCD,
        catalog=named("GPU models to add or correct, by name.", _MODEL, maxProperties=100),
        allow=list_of(
            "Findings to waive.",
            section(
                "",
                "rule reason",
                rule=text("The rule's name."),
                pool=text("Only for this pool."),
                **{key: text(f"Only for this {key}.") for product in products for key in product.waiver_keys},
                reason=text("Why the finding is acceptable here."),
            ),
        ),
    )


def at(schema: Schema, *path: str) -> Schema:
    """Return the schema of a key, or an empty one if there is no such key. Where users pick names, any will do."""
    for key in path:
        schema = schema.get("properties", {}).get(key) or schema.get("additionalProperties") or {}
    return schema


def keys(schema: Schema) -> dict[str, Schema]:
    """Return the fixed keys of a section. Other schemas have none."""
    fixed: dict[str, Schema] = schema.get("properties", {})
    return fixed


def types(schema: Schema) -> list[str]:
    return [schema["type"]] if isinstance(schema["type"], str) else schema["type"]


def for_editors(products: Products) -> Schema:
    """Return the schema for editors. They see one file alone, so keys that it may inherit cannot be required."""
    inventory = of(products)
    return _partial(inventory) | {"if": {"not": {"required": ["extends"]}}, "then": _requirements(inventory)}


def _partial(schema: Schema) -> Schema:
    """Return the schema with every key optional and nullable. Lists are never merged, so their items stay strict."""
    partial = {keyword: value for keyword, value in schema.items() if keyword != "required"}
    if "properties" in schema:
        partial["properties"] = {key: _nullable(_partial(inner)) for key, inner in schema["properties"].items()}
    if schema.get("additionalProperties"):
        partial["additionalProperties"] = _nullable(_partial(schema["additionalProperties"]))
    return partial


def _nullable(schema: Schema) -> Schema:
    nullable = schema | {"type": [*types(schema), "null"]}
    return nullable | {"enum": [*schema["enum"], None]} if "enum" in schema else nullable


def _requirements(schema: Schema) -> Schema:
    """Return only the `required` keywords that `_partial` removes."""
    inner = {key: _requirements(section) for key, section in keys(schema).items()}
    values = schema.get("additionalProperties")
    parts = {
        "required": schema.get("required"),
        "properties": {key: section for key, section in inner.items() if section},
        "additionalProperties": _requirements(values) if values else None,
    }
    return {keyword: part for keyword, part in parts.items() if part}
