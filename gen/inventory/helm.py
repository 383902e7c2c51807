"""A vendor's `helm` key: its schema, its reader and its checks."""

from collections.abc import Iterator

from ..core.kube.taints import NVIDIA_TAINT, Toleration, untolerated
from ..model.charts import CHARTS, PLUGIN, Helm
from ..model.cluster import Cluster
from ..text.findings import Finding
from ..text.source import Value
from ..text.wording import listing
from .schema import EFFECTS, Schema, choice, list_of, namespace, number, section, typed

_TOLERATION = section(
    "",
    key=typed("string", "The taint's key. Empty for any."),
    operator=choice("Whether the value must match.", ["Equal", "Exists"]),
    value=typed("string", "The taint's value."),
    effect=choice("The taint's effect. Default: any.", EFFECTS),
    tolerationSeconds=number("How long a pod may stay.", minimum=0, maximum=10**9),
)


def toleration_list(description: str) -> Schema:
    return list_of(description, _TOLERATION, maxItems=100)


def schema(vendor: str, **more: Schema) -> Schema:
    chart = CHARTS[vendor][0]
    keys = section(
        f"Helm installs it, so render `helm/{vendor}.yaml` for the release, and never edit. The defaults become the "
        f"chart's: `{chart.object_name}` in the namespace `{chart.namespace}`. `true` is short for `{{}}`.",
        **more,
        tolerations=toleration_list(
            "Those that the release gives the operator's pods now, in their order. gpugen's values repeat them."
        ),
        defaultTolerations=typed(
            "boolean", "Whether the values also have the chart's, where `tolerations` lacks them. Default: true."
        ),
        nfdTolerations=toleration_list("The same for Node Feature Discovery's workers. Default: `tolerations`."),
        valuesNamespace=namespace(
            f"Also render the values as the ConfigMap `gpugen-{vendor}-values` there, for a HelmRelease."
        ),
    )
    return keys | {"type": ["boolean", "object"], "x-blank": "write `helm: true`, or remove the key"}


def read(value: Value, vendor: str) -> Helm | None:
    if value.data in (None, False):
        return None
    charts = CHARTS[vendor]
    chart = next((chart for chart in charts if chart.name == value["chart"].data), charts[0])
    own = _tolerations(value["tolerations"])
    return Helm(
        chart=chart,
        tolerations=own,
        nfd_tolerations=_tolerations(value["nfdTolerations"]),
        values_namespace=value.get("valuesNamespace"),
        has_default_tolerations=not own or value.get("defaultTolerations", True),
        operand_tolerations=_tolerations(value["operandTolerations"]),
    )


def _tolerations(value: Value) -> list[Toleration]:
    """Return the entries with their keys in one order, so that the way they are typed changes no overlay."""
    entries = [entry.plain() for entry in value]
    return [{key: entry[key] for key in _TOLERATION["properties"] if key in entry} for entry in entries if entry]


def second_owners(cluster: Cluster) -> Iterator[Finding]:
    """Find an operator's object that is said to be both Helm's and another Application's."""
    for vendor in CHARTS:
        key = cluster.products[vendor].shared[0].key
        if cluster.helm(vendor) and key in cluster.owned_in_git:
            yield Finding(
                "schema",
                cluster.source[vendor]["helm"].key,
                f"{key} is under ownedInGit too, and an object has one owner",
                "take it out of that list if its Application renders the chart, or else remove `helm`",
                also=cluster.source["ownedInGit"].key,
            )


def invalid_settings(cluster: Cluster) -> Iterator[Finding]:
    """Find another chart's key, and an invalid toleration."""
    for vendor in CHARTS:
        if cluster.doubts.about(vendor):
            continue
        value = cluster.source[vendor]["helm"]
        if "daemonSet" in value and value["chart"].data != PLUGIN.name:
            cure = f"add `chart: {PLUGIN.name}`, or remove it"
            yield Finding("schema", value["daemonSet"].key, "only the bare device plugin has a `daemonSet`", cure)
        for entry in (*value["tolerations"], *value["nfdTolerations"], *value["operandTolerations"]):
            matches_any_value = entry["operator"].data == "Exists"
            if matches_any_value and entry["value"].data:
                yield Finding("schema", entry.position, "the operator Exists takes no value", "remove one of the two")
            elif not (matches_any_value or entry["key"].data):
                yield Finding("schema", entry.position, "this toleration has no key", "add one, or `operator: Exists`")


def taints_that_restart_the_driver(cluster: Cluster) -> Iterator[Finding]:
    """Find a taint for which the values would add a toleration. No brake of the agent's can hold Helm back."""
    if cluster.rollout.allow_driver_restart:
        return
    for pool in cluster.pools:
        helm = cluster.helm(pool.vendor)
        if not helm or helm.chart is PLUGIN or cluster.doubts.about(pool.vendor) or pool.describe_only:
            continue
        if taints := untolerated(pool.taints, helm.kept):
            cure = f"if the release tolerates that already, copy its list to {pool.vendor}.helm.tolerations; or "
            cure += "use the key nvidia.com/gpu with NoSchedule; or " if NVIDIA_TAINT.toleration in helm.kept else ""
            yield Finding(
                "driver-restart",
                pool.source["taints"].key,
                f"to tolerate {listing(map(str, taints))}, Helm's next upgrade restarts the driver on every node",
                cure + "set rollout.allowDriverRestart",
                pool=pool.name,
            )


def defaults_that_restart_the_driver(cluster: Cluster) -> Iterator[Finding]:
    """Find a team's list to which the values add the chart's default. Only the team knows if the release has that."""
    helm, value = cluster.helm("nvidia"), cluster.source["nvidia"]["helm"]
    if not helm or helm.chart is PLUGIN or cluster.rollout.allow_driver_restart or "defaultTolerations" in value:
        return
    taints = [taint for pool in cluster.configured("nvidia") for taint in pool.taints]
    if helm.tolerations and helm.kept != helm.tolerations and untolerated(taints, helm.chart.tolerations):
        yield Finding(
            "default-toleration",
            value["tolerations"].key,
            f"the values add {NVIDIA_TAINT.key} to this list, which restarts the driver if the release lacks it",
            "if the release has it, list it in its place; or else set `defaultTolerations: false`",
        )
