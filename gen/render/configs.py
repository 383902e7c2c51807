"""The ConfigMaps of MIG, sharing and AMD configs, written in full for a cluster that has no agent to fill them."""

import re
from collections.abc import Iterator, Mapping

from ..core.desired import Desired
from ..core.kube import names
from ..core.kube.documents import Json
from ..core.kube.reasons import Reason, Refused, by_number, named
from ..core.nodes.configs import by_file
from ..core.snapshot import Snapshot
from ..core.vendors import CONFIG_FILES, SHARING, VENDORS, ConfigFile
from ..model.cluster import Cluster
from ..model.part import Output, Reader
from . import overlays

_IN_USE = "gpugen/in-use"
"""The annotation that lists the entries that pools name now, as opposed to their earlier layouts."""
_KEEP = "list what it was made from under the pool's `earlierLayouts`, until no node names it"


def entries(desired: Desired) -> dict[ConfigFile, Json]:
    """Return the configs by name, for each of gpugen's files that an operator is to read."""
    return {
        file: _with_aliases(desired, file, file.format.wanted(_document(desired, file)))
        for file in CONFIG_FILES
        if desired.operator_patch(VENDORS[file.vendor]).value(file.reference)
    }


def _document(desired: Desired, file: ConfigFile) -> Json:
    return desired.documents.get(f"configs.{file.name}.json", {})


def _with_aliases(desired: Desired, file: ConfigFile, configs: Json) -> Json:
    """Add a copy of a pool's config under each of its aliases, unless pools disagree on what the alias means here."""
    meanings: dict[str, set[str | None]] = {}
    for pool in desired.pools_of(VENDORS[file.vendor]):
        for alias in pool.aliases:
            meanings.setdefault(alias, set()).add((pool.sharing or names.UNSHARED) if file is SHARING else pool.layout)
    agreed = {alias: found.pop() for alias, found in meanings.items() if len(found) == 1}
    return {alias: configs[name] for alias, name in agreed.items() if name in configs} | configs


def outputs(desired: Desired) -> Iterator[Output]:
    """Yield the ConfigMaps, with the text that the agent would give them."""
    for file, configs in entries(desired).items():
        filled: Json = {}
        file.format.write(filled, configs, _document(desired, file))
        context = {
            "name": file.config_map,
            "namespace": desired.namespaces[VENDORS[file.vendor]],
            "annotation": (_IN_USE, " ".join(_in_use(desired, file))),
            "data": filled["data"],
        }
        yield Output(_path(file), "agentless/config.yaml.j2", context, Reader.ARGO_CD)


def _path(file: ConfigFile) -> str:
    return f"configs/{file.name}.yaml"


def _in_use(desired: Desired, file: ConfigFile) -> list[str]:
    return sorted({pool.labels[file.label] for pool in desired.pools if file.label in pool.labels})


def dropped(overlay: Mapping[str, str], cluster: Cluster) -> Iterator[Reason]:
    """Yield a reason for each config that this earlier overlay has given to nodes, and that the cluster's would lack.

    An agent that stays keeps such entries by itself.
    """
    if not overlay or (cluster.has_agent and "agent.json" in overlay):
        return
    kept = entries(overlays.desired_state(cluster))
    for file, used in _used_by(overlay).items():
        for name in used:
            is_stock = file.built_in and name.startswith("all-")
            if name not in kept.get(file, ()) and not is_stock:
                yield Reason("ConfigOrphaned", f"the {file.name} config {name} would go, and nodes may name it", _KEEP)


def _used_by(overlay: Mapping[str, str]) -> dict[ConfigFile, list[str]]:
    """Return the configs that an overlay's pools name. A damaged overlay tells of none."""
    if "agent.json" not in overlay:
        found = {file: re.search(f'{_IN_USE}: "(.*)"', overlay.get(_path(file), "")) for file in CONFIG_FILES}
        return {file: match[1].split() for file, match in found.items() if match}
    try:
        desired = Desired.parse(overlay)
    except Refused:
        return {}
    return {file: _in_use(desired, file) for file in CONFIG_FILES}


def orphaned(desired: Desired, snapshot: Snapshot) -> Iterator[Reason]:
    """Yield a reason for each config that nodes name, and that the ConfigMaps lack once they are written in full."""
    on_cluster = by_file(desired, snapshot)
    for file, configs in entries(desired).items():
        for name, nodes in on_cluster[file].nodes_naming.items():
            if nodes and name not in configs:
                subject = f"{named('node', [node.name for node in nodes])} {by_number(nodes, 'names', 'name')}"
                cure = f"{_KEEP}; or, if it means a pool's layout, add it to that pool's `configAliases`"
                yield Reason(
                    "ConfigOrphaned", f"{subject} the {file.name} config {name}, which gpugen's file lacks", cure
                )
