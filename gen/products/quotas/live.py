"""Imports the ResourceQuotas that limit GPUs, and finds the DeviceClasses that get round a quota."""

from collections.abc import Iterator
from typing import Any

from ...core.kube import gpu_use
from ...importing import offers
from ...importing.draft import Draft
from ...importing.offers import Inexpressible
from ...importing.part import Part
from ...model import shares
from ...model.cluster import Cluster
from ...observe.cluster import Observation
from ...observe.dump import Object
from ...text.findings import Finding
from ...text.wording import listing, printable
from ...views.verify import part as verifying
from . import DEVICE_CLASSES, PRODUCT
from .inventory import CLOSED_CLASSES, claim_key, quotas

_USUAL_NAME = PRODUCT.schema["additionalProperties"]["properties"]["name"]["default"]


def section(dump: Observation, draft: Draft) -> dict[str, Any]:
    entries = {}
    for found in dump.all("ResourceQuota"):
        if any(shares.is_gpu(key) for key, _ in found.setting("hard").items()):
            with offers.taking_over(found, draft.notes):
                if found.namespace in entries:
                    raise Inexpressible("its namespace has another GPU quota")
                entries[found.namespace] = _quota(dump, draft, found)
    return entries


def _quota(dump: Observation, draft: Draft, found: Object) -> dict[str, Any]:
    if found.setting("scopes") or found.setting("scopeSelector"):
        raise Inexpressible("it has scopes")
    hard = dict(found.setting("hard").items())
    gpus = {key: value for key, value in hard.items() if shares.is_gpu(key)}
    idle = [key for key in gpus if not key.startswith("requests.")]
    if len(idle) == len(gpus):
        raise Inexpressible(f"Kubernetes enforces nothing for {listing(idle)}, only for names after `requests.`")
    amounts = {key.removeprefix("requests."): offers.whole(value) for key, value in gpus.items() if key not in idle}
    others = {key: offers.amount(key, value) for key, value in hard.items() if key not in gpus}
    offered = [resource for pool, *_ in draft.groups for resource in pool.resources]
    on_nodes = {resource for node in dump.nodes.values() for resource, number in node.resources.items() if number}
    if outside := sorted(on_nodes - {*offered, *amounts}):
        raise Inexpressible(f"it allows any number of {listing(outside, most=4)}, which no pool offers")

    # A quota of gpugen's own does not say which of several pools with one resource is its namespace's.
    is_ours = bool(found.manifest.at("metadata.labels")["gpugen/part"])
    was_confined = is_ours and CLOSED_CLASSES.keys() <= others.keys()
    is_confined = was_confined and all(offered.count(resource) == 1 for resource, number in amounts.items() if number)
    if is_confined:
        others = {key: value for key, value in others.items() if CLOSED_CLASSES.get(key) != str(value)}
    entry = {
        "pools": _pools(draft, amounts),
        "anyPool": None if is_confined else True,
        **{key: others.pop(f"requests.{key}", None) for key in ("cpu", "memory")},
        "hard": others,
        "name": found.name if found.name != _USUAL_NAME else None,
        "description": found.manifest.at("metadata.annotations")["kubernetes.io/description"].text,
    }
    entry = offers.checked(found.namespace, entry, PRODUCT.schema, keep="pools")

    title = f"The quota of {found.namespace}"
    if idle:
        draft.notes.add(f"{title} loses {listing(idle)}, which Kubernetes does not enforce.")
    if was_confined and not is_confined:
        draft.notes.add(f"{title} kept its pods in certain pools. Check its `pools`, then remove `anyPool`.")
    if unlimited := sorted({*offered} - amounts.keys()):
        draft.notes.add(f"{title} has had no limit on {listing(unlimited, most=4)}, so it gets all that there is.")
    return entry


def _pools(draft: Draft, amounts: dict[str, int]) -> dict[str, object]:
    """Put each amount in the first pool that offers its resource, and give all of each resource that had no limit."""
    pools, left = {}, {resource: amount for resource, amount in amounts.items() if amount}
    for pool, *_ in draft.groups:
        taken: dict[str, int | str] = {resource: left.pop(resource) for resource in pool.resources if resource in left}
        for resource in sorted(pool.resources.keys() - amounts.keys()):
            if not pool.is_listed:
                raise Inexpressible(f"it allows any number of {resource}, and pool {pool.name} may grow")
            taken[resource] = "all"
        if taken:
            pools[pool.name] = offers.share(pool, taken)
    if left:
        raise Inexpressible(f"no pool offers {listing(left)}")
    return pools


def unlimited_classes(cluster: Cluster, seen: Observation) -> Iterator[Finding]:
    """Find a DeviceClass, other than the vendors' own, through which a namespace can claim GPUs past its quota."""
    confined = [quota for quota in quotas(cluster) if not quota.is_any_pool]
    for found in filter(_may_select_gpus, seen.all(DEVICE_CLASSES.kind)):
        key = claim_key(found.name)
        if namespaces := [quota.namespace for quota in confined if key not in quota.claims | quota.others]:
            message = f"pods in {listing(namespaces, most=4)} can claim any number of GPUs of DeviceClass {found.name}"
            cure = f"add `{key}: 0` to each quota's `hard`"
            yield Finding("unlimited-device-class", cluster.source["quotas"].key, printable(message), printable(cure))


def _may_select_gpus(device_class: Object) -> bool:
    expressions = [selector.at("cel.expression").text for selector in device_class.setting("selectors")]
    return not expressions or any(driver in text for text in expressions for driver in gpu_use.DRIVERS)


IMPORT = Part(offered=section)
VERIFY = verifying.Part(findings=unlimited_classes)
