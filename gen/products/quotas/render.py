"""Renders the ResourceQuotas."""

from collections.abc import Iterator

from ...model import shares
from ...model.cluster import Cluster
from ...render.part import Output, Part, Reader
from ...text import quantities
from . import QUOTA
from .inventory import limited_resources, quotas


def outputs(cluster: Cluster) -> Iterator[Output]:
    resources = sorted(limited_resources(cluster))
    for quota in quotas(cluster):
        source, allowed = quota.source, shares.by_resource(quota.shares(cluster))
        # Only `requests.` is enforced for such resources, and one that is not listed has no limit.
        hard = {f"requests.{name}": str(allowed[name]) for name in resources} | quota.others
        context = {"kind": QUOTA, "quota": quota, "hard": {key: quantities.canonical(n) for key, n in hard.items()}}
        path = f"quotas/{quota.namespace}.yaml"
        yield Output(path, "quotas/quota.yaml.j2", context, Reader.ARGO_CD, origin=source.key)


PART = Part(outputs)
