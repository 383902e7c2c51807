"""Imports the ResourceQuotas that limit GPUs."""

from typing import Any

from ...importing import offers
from ...importing.draft import Draft
from ...importing.offers import Inexpressible
from ...importing.part import Part
from ...model import shares
from ...observe.cluster import Observation
from ...observe.dump import Object
from ...text.wording import listing
from . import PRODUCT

_USUAL_NAME = PRODUCT.schema["additionalProperties"]["properties"]["name"]["default"]


def section(dump: Observation, draft: Draft) -> dict[str, Any]:
    quotas = {}
    for found in dump.all("ResourceQuota"):
        keys = [key for key, _ in found.setting("hard").items()]
        if gpu_keys := [key for key in keys if shares.is_gpu(key)]:
            with offers.taking_over(found, draft.notes):
                if found.namespace in quotas:
                    raise Inexpressible("its namespace has another GPU quota")
                quotas[found.namespace] = _quota(draft, found, gpu_keys)
    return quotas


def _quota(draft: Draft, found: Object, gpu_keys: list[str]) -> dict[str, Any]:
    hard = found.setting("hard")
    if found.setting("scopes") or found.setting("scopeSelector"):
        raise Inexpressible("it has scopes")
    if idle := [key for key in gpu_keys if not key.startswith("requests.")]:
        raise Inexpressible(f"Kubernetes enforces nothing for {listing(idle)}, only for names after `requests.`")
    amounts = {key.removeprefix("requests."): offers.whole(hard[key]) for key in gpu_keys}
    pools, left = {}, {resource: amount for resource, amount in amounts.items() if amount}
    for pool, *_ in draft.groups:
        if taken := {resource: left.pop(resource) for resource in pool.resources if resource in left}:
            pools[pool.name] = offers.share(pool, taken)
    if left:
        raise Inexpressible(f"no pool offers {listing(left)}")
    others = {key: offers.number_or_text(value) for key, value in hard.items() if key not in gpu_keys}
    entry = {
        "pools": pools,
        **{key: others.pop(f"requests.{key}", None) for key in ("cpu", "memory")},
        "hard": others,
        "name": found.name if found.name != _USUAL_NAME else None,
        "description": found.manifest.at("metadata.annotations")["kubernetes.io/description"].text,
    }
    entry = offers.checked(found.namespace, entry, PRODUCT.schema, keep="pools")
    if opened := sorted({name for pool, *_ in draft.groups for name in pool.resources} - amounts.keys()):
        draft.notes.add(f"{found.namespace} has had no limit on {listing(opened, most=4)}. Its quota now allows none.")
    return entry


IMPORT = Part(offered=section)
