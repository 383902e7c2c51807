"""OpenShift AI and Open Data Hub: hardware profiles that send a workbench or a model to a pool, or to a queue."""

from ...inventory.schema import (
    Schema,
    amount,
    choice,
    list_of,
    named,
    namespace,
    number,
    object_name,
    section,
    text,
    typed,
    types,
)
from ...model.products import EVERY_KEY, Kind, Product

PROFILE = Kind("infrastructure.opendatahub.io", "HardwareProfile", resource="hardwareprofiles")


def _range(description: str, one: Schema, default: object) -> Schema:
    bounds = section(
        "",
        "default",
        min=one | {"description": "The minimum that a user may pick."},
        default=one | {"description": "The value that the form starts with."},
        max=one | {"description": "The maximum that a user may pick."},
    )
    words = f"{description}, or `{{min, default, max}}`."
    return one | bounds | {"type": [*types(one), "object"], "description": words, "default": default}


_PROFILE = section(
    "A hardware profile. Its resource, node selector and tolerations are derived from its pool.",
    pool=text("The pool that its pods run on. With `queue`, needed only if the queue has several."),
    resource=text("The resource to ask for, if the pool offers several. A disabled profile may keep a former one."),
    queue=text("The queue in `kueue.queues` that admits its pods."),
    priority=text("With `queue`: a WorkloadPriorityClass. OpenShift AI stores it, and does not apply it."),
    cpu=_range("Cores", amount(""), 2),
    memory=_range("Memory", amount(""), "8Gi"),
    gpus=_range("Devices. `max` defaults to one slice or share, or else to all of a node's. A number", number(""), 1),
    displayName=text("What users see. Default: the device.", maxLength=300),
    description=text("A description for users.", maxLength=1000),
    namespace=namespace(
        "Its namespace. Name a project to offer it only there. For every project in Open Data Hub, use `opendatahub`.",
        default="redhat-ods-applications",
    ),
    visibility=list_of("Where it is offered. Default: everywhere.", choice("", ["workbench", "model-serving"])),
    enabled=typed("boolean", "`false` hides it from users. Workloads that use it keep working.", default=True),
    api=choice("Its API version. Use `v1alpha1` before OpenShift AI 3.", ["v1", "v1alpha1"], default="v1"),
)

PRODUCT = Product(
    key="hardwareProfiles",
    schema=named("OpenShift AI's hardware profiles, by name.", _PROFILE, maxProperties=1000)
    | {"propertyNames": object_name("", maxLength=200)},
    waiver_keys=("profile",),
    listing="profiles",
    described_keys=EVERY_KEY,
    owns=(PROFILE,),
)
