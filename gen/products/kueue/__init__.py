"""Kueue: a flavor for each pool, and queues whose quota follows the pools' layouts."""

from ...core.kube.documents import Ref
from ...inventory.schema import (
    QUALIFIED,
    Schema,
    amount,
    choice,
    label_name,
    labels,
    list_of,
    named,
    namespace,
    number,
    object_name,
    section,
    shares,
    text,
    typed,
)
from ...model.products import Kind, Product

_GROUP = "kueue.x-k8s.io"
# Kueue's finalizer keeps these two from being deleted while a job uses their quota, which would block a sync.
FLAVOR = Kind(_GROUP, "ResourceFlavor", is_namespaced=False, resource="resourceflavors", is_kept=True)
QUEUE = Kind(
    _GROUP,
    "ClusterQueue",
    is_namespaced=False,
    resource="clusterqueues",
    is_kept=True,
    synonyms=("cohort", "cohortName"),
)
LOCAL_QUEUE = Kind(_GROUP, "LocalQueue", resource="localqueues")
PRIORITY = Kind(_GROUP, "WorkloadPriorityClass", is_namespaced=False, resource="workloadpriorityclasses")
_STANDARD = "ephemeral-storage|pods|hugepages-[0-9]+[KMG]i"
_RESOURCE_FORM = "a name such as rdma/ib; `cpu` and `memory` go beside `resources`"


def _priority(description: str) -> Schema:
    return number(description, -(2**31), 2**31 - 1)


_QUEUE = section(
    "A ClusterQueue, and a LocalQueue in each of its namespaces.",
    "namespaces pools",
    namespaces=text("", "all", "a list such as [lab], or all")
    | list_of(
        "The namespaces that may use it, which must exist. With `all`, you create the LocalQueues yourself.",
        namespace(""),
        minItems=1,
        maxItems=1000,
    )
    | {"type": ["array", "string"]},
    pools=shares("Its quota in each pool that it may use"),
    prefer=list_of("The pools to try first, in order. The rest follow by name.", text("")),
    cpu=amount("Its quota of CPU. Default: no limit."),
    memory=amount("Its quota of memory. Default: no limit."),
    resources=named("Quota of whatever else its jobs request, such as `rdma/ib: 8`.", amount(""), maxProperties=13)
    | {"propertyNames": text("", f"{_STANDARD}|{QUALIFIED}", _RESOURCE_FORM, "invalid-name")},
    borrow=typed("boolean", "Let it use what other queues leave idle in its pools.", default=False),
    lend=typed("boolean", "Let queues that borrow use what it leaves idle.", default=True),
    cohort=object_name("Borrow and lend only among the queues with this cohort. Default: `gpugen`, if one borrows."),
    preemption=section(
        "Which running jobs a waiting job may preempt. The keys and values are Kueue's own.",
        withinClusterQueue=choice(
            "Jobs of this queue. Default: `Never`.", ["Never", "LowerPriority", "LowerOrNewerEqualPriority"]
        ),
        reclaimWithinCohort=choice(
            "Jobs that have borrowed this queue's quota. Default: `Any`.", ["Never", "LowerPriority", "Any"]
        ),
        borrowWithinCohort=section(
            "Other queues' jobs, in order to borrow.",
            policy=choice("Default: `Never`.", ["Never", "LowerPriority"]),
            maxPriorityThreshold=_priority("The highest priority that may be preempted."),
        ),
    ),
    queueingStrategy=choice("Whether a job that does not fit holds up later ones.", ["BestEffortFIFO", "StrictFIFO"]),
    weight=amount("Its weight, if Kueue's fair sharing is on."),
    stopPolicy=choice("Admit no more jobs; `HoldAndDrain` also evicts those that run.", ["Hold", "HoldAndDrain"]),
    localQueue=label_name("The LocalQueue's name, which jobs put in their label. Default: the queue's name."),
    description=text("What it is for.", maxLength=1000),
)

PRODUCT = Product(
    key="kueue",
    schema=section(
        "Kueue. `{}` renders a ResourceFlavor for each pool.",
        api=choice(
            "Use `v1beta1` up to Kueue 0.14, or Red Hat's build 1.2.", ["v1beta2", "v1beta1"], default="v1beta2"
        ),
        queues=named("Queues, by name.", _QUEUE, maxProperties=1000) | {"propertyNames": label_name("")},
        priorities=named(
            "WorkloadPriorityClasses, by name: a number, or `{value, description}`.",
            _priority("")
            | section("", "value", value=_priority("Higher goes first."), description=text("When to use it."))
            | {"type": ["integer", "object"]},
            maxProperties=100,
        )
        | {"propertyNames": label_name("")},
        flavors=named("Your own name for a pool's flavor, by pool. Default: `gpugen-POOL`.", object_name("")),
        flavorLabels=named(
            "The node labels of a pool's flavor, by pool, if not the pool's own: those that a new node has from the "
            "start, or that jobs select.",
            labels("", minProperties=1) | {"maxProperties": 8},
        ),
        cpuFlavor=object_name("The flavor for CPU, memory and other non-GPU resources.", default="gpugen-any"),
    )
    | {"x-blank": "add `queues`, or write `kueue: {}` for the flavors alone"},
    waiver_keys=("queue",),
    listing="queues",
    described_keys=("queues", "priorities", "flavors", "cpuFlavor"),
    waiting_metric="kueue_pending_workloads",
    owns=(FLAVOR, QUEUE, LOCAL_QUEUE, PRIORITY),
    reads=(Ref("v1", "Namespace", "namespaces", ""), Ref(f"{_GROUP}/v1beta2", "Cohort", "cohorts", "")),
)
