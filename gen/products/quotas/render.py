"""Renders the ResourceQuotas, and the policy that keeps pods in their pools."""

from collections.abc import Iterator, Mapping

from ...core.kube import names
from ...model import shares
from ...model.cluster import Cluster
from ...render.part import Output, Part, Reader
from ...text import quantities
from . import BINDING, POLICY, QUOTA, policy
from .inventory import limited_resources, quotas

_POLICY_NAME = "gpugen-pools"
_TABLE_CHARACTERS = 60_000
"""The API server takes an expression of 100,000, and client-side apply an object of 256 KiB with its quotes escaped."""


def outputs(cluster: Cluster) -> Iterator[Output]:
    resources = sorted(limited_resources(cluster))
    for quota in quotas(cluster):
        source, allowed = quota.source, shares.by_resource(quota.shares(cluster))
        # Only `requests.` is enforced for such resources, and one that is not listed has no limit.
        hard = {f"requests.{name}": str(allowed[name]) for name in resources} | quota.claims | quota.others
        context = {"kind": QUOTA, "quota": quota, "hard": {key: quantities.canonical(n) for key, n in hard.items()}}
        path, refs = f"quotas/{quota.namespace}.yaml", [QUOTA.named(quota.name, quota.namespace)]
        yield Output(path, "quotas/quota.yaml.j2", context, Reader.ARGO_CD, origin=source.key, objects=refs)
    if table := policy.table(cluster):
        pattern = f"^(?:{names.GPU_RESOURCE.pattern})$"
        policies = _policies(table)
        refs = [kind.named(name) for name in policies for kind in (POLICY, BINDING)]
        context = {"policy": POLICY, "binding": BINDING, "policies": policies, "gpu_resource": pattern}
        yield Output(policy.PATH, "quotas/policy.yaml.j2", context, Reader.ARGO_CD, objects=refs)


def _policies(table: Mapping[str, policy.Allowed]) -> dict[str, dict[str, policy.Allowed]]:
    """Return each policy's part of the table, by its name. There is one policy, unless it would be too large."""
    policies: dict[str, dict[str, policy.Allowed]] = {}
    size = 0
    for namespace, allowed in table.items():
        size += len(f"{namespace}: {allowed}")
        earlier = size // _TABLE_CHARACTERS
        policies.setdefault(f"{_POLICY_NAME}-{earlier + 1}" if earlier else _POLICY_NAME, {})[namespace] = allowed
    return policies


PART = Part(outputs)
