"""Renders an operator's patch as values for its Helm chart."""

from collections.abc import Iterator

from ..core.kube.documents import Json
from ..core.kube.patches import Delivery, Patch
from ..core.kube.taints import tolerations_for, untolerated
from ..core.vendors.plugin import DAEMON_SETS
from ..model.charts import PLUGIN, Helm
from ..model.cluster import Cluster
from ..model.part import Output, Reader


def through(cluster: Cluster, helm: Helm, patch: Patch) -> Patch:
    """Return an operator's patch as the chart delivers it. A field that only fills a gap is left to the chart."""
    fields = [field._replace(key=helm.chart.key(field.path)) for field in patch.fields if field.how != "default"]
    patch = patch._replace(fields=fields, delivery=Delivery.VALUES)
    if helm.chart is not PLUGIN:
        return patch
    ref = DAEMON_SETS._replace(name=patch.ref.name, namespace=cluster.nvidia.namespace)
    return patch._replace(ref=ref, if_missing="Install the chart, or set nvidia.namespace and nvidia.helm.daemonSet.")


def _values(cluster: Cluster, vendor: str, helm: Helm, patch: Patch) -> dict[str, object]:
    """Return the values by their dotted keys."""
    chart = helm.chart
    values = {field.key: field.listed or field.value for field in patch.fields}
    for start, companions in chart.companions.items():
        if any(key.startswith(start) for key in values):
            values |= companions

    taints = [taint for pool in cluster.configured(vendor) for taint in pool.taints]
    if untolerated(taints, chart.nfd_tolerations):
        values[chart.nfd_key] = [*helm.kept_for_nfd, *tolerations_for(untolerated(taints, helm.kept_for_nfd))]
    if chart is PLUGIN and any(pool.sharing and pool.sharing.is_mps for pool in cluster.needing_configs(vendor)):
        values["gfd.enabled"] = True  # the MPS daemon selects one of its labels
    return values


def outputs(cluster: Cluster, vendor: str, patch: Patch) -> Iterator[Output]:
    """Yield the values even if there are none, as the release refers to them."""
    helm = cluster.helm(vendor)
    assert helm
    context = {"vendor": vendor, "helm": helm, "values": _nested(_values(cluster, vendor, helm, patch))}
    yield Output(f"helm/{vendor}.yaml", "helm/values.yaml.j2", context, Reader.PEOPLE)
    if helm.values_namespace:
        yield Output(f"{vendor}-values.yaml", "helm/config-map.yaml.j2", context, Reader.ARGO_CD)


def _nested(values: dict[str, object]) -> Json:
    """Return the values as mappings within mappings. None stays, as it makes Helm drop an earlier value."""
    document: Json = {}
    for key, value in sorted(values.items()):
        *parents, last = key.split(".")
        mapping = document
        for parent in parents:
            mapping = mapping.setdefault(parent, {})
        mapping[last] = value
    return document
