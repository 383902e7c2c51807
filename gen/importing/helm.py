"""Recognises an operator that Helm installs, whoever runs Helm, and reads what gpugen's values must repeat."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ..core.kube.documents import Json, dig
from ..core.kube.patches import is_from_chart
from ..core.vendors import VENDORS, plugin
from ..model.charts import CHARTS, PLUGIN, Chart, Helm
from ..observe.cluster import Observation
from ..observe.dump import Object
from .draft import Group, Notes
from .operators import Operators


def chart_of(vendor: str, owner: Object | None) -> Chart | None:
    """Return the chart that made an operator's object, if one did."""
    if not (owner and is_from_chart(owner.to_json())):
        return None
    return PLUGIN if owner.kind == plugin.DAEMON_SETS.kind else CHARTS[vendor][0]


def setting(vendor: str, chart: Chart, operators: Operators, seen: Observation, notes: Notes) -> dict[str, Any] | bool:
    """Return the value of the vendor's `helm` key."""
    owner = operators.objects[vendor]
    assert owner
    manifest = owner.to_json()
    keys: dict[str, Any] = {}
    if chart is PLUGIN:
        keys = {"chart": chart.name, "daemonSet": owner.name if owner.name != chart.object_name else None}
    lists = [dig(manifest, *path) or () for path in VENDORS[vendor].toleration_fields]
    of_all = _tolerations(lists)
    # The first list is the driver's, and whatever it gained from another would restart the driver.
    own = of_all if dig(manifest, "spec", "driver", "enable") is False else _tolerations(lists[:1])
    if of_all != own:
        keys["operandTolerations"] = of_all
    if own != chart.tolerations:
        keys["tolerations"] = own
    if own and Helm(chart, own).kept != own:
        keys["defaultTolerations"] = False
    for_nfd = _tolerations([_of_pods(each) for each in _nfd_workers(seen, operators.namespaces[vendor])])
    if any(each not in (*chart.nfd_tolerations, *own) for each in for_nfd):
        keys["nfdTolerations"] = for_nfd
    keys["valuesNamespace"] = manifest["metadata"]["labels"].get("helm.toolkit.fluxcd.io/namespace")

    delivery = f"Give its release the overlay's helm/{vendor}.yaml as the last values"
    if keys["valuesNamespace"]:
        delivery = f"List the ConfigMap gpugen-{vendor}-values last under `valuesFrom` in its HelmRelease"
    notes.add(f"Helm owns {owner.kind} {owner.name}, so the agent will not edit it. {delivery}.")
    if vendor == "amd":
        notes.add("With those values, an upgrade also undoes any edit that was made to the DeviceConfig by hand.")
    return {key: value for key, value in keys.items() if value not in (None, [])} or True


def without_mig_manager(groups: Sequence[Group], operators: Operators) -> tuple[Group, ...]:
    """Return the groups, with the divided ones only described if NVIDIA's device plugin runs without the operator."""
    is_bare = chart_of("nvidia", operators.objects["nvidia"]) is PLUGIN
    return tuple(
        group._replace(pool=replace(group.pool, describe_only=True, config_aliases=()))
        if is_bare and group.pool.mig
        else group._replace(pool=replace(group.pool, has_mig_manager=not is_bare))
        for group in groups
    )


def _nfd_workers(seen: Observation, namespace: str) -> list[Object]:
    daemon_sets = seen.all(plugin.DAEMON_SETS.kind)
    return [each for each in daemon_sets if each.namespace == namespace and each.name.endswith("discovery-worker")]


def _of_pods(daemon_set: Object) -> Sequence[Json]:
    return dig(daemon_set.to_json(), "spec", "template", "spec", "tolerations") or ()


def _tolerations(lists: Sequence[Sequence[Json]]) -> list[Json]:
    """Return the first list as it is, and then what only the others have."""
    found: list[Json] = []
    for tolerations in lists:
        found += [each for each in tolerations if each not in found]
    return found
