"""Notes the drivers that the nodes run. Only one that gpugen has set is written, so that a sync changes none."""

import contextlib
import json
from dataclasses import replace

from ..core.kube import drivers
from ..core.kube.drivers import Driver
from ..core.kube.nodes import Node
from ..core.vendors import DRIVERS, NVIDIA
from ..observe.cluster import Observation
from ..text.errors import GpugenError
from ..text.wording import listing, printable
from .draft import Group, Notes


def completed(group: Group, seen: Observation, notes: Notes) -> Group:
    """Return the group with the driver that gpugen has given its nodes, or else note the versions that they run."""
    if driver := next(filter(None, (_set_by_gpugen(node, seen) for node in group.members)), None):
        return group._replace(pool=replace(group.pool, driver=driver))
    if versions := sorted({version for node in group.members if (version := NVIDIA.read(node).driver)}):
        text = f"It runs driver {listing(versions)}, which gpugen leaves alone until you set `driver`."
        notes.add(text, pool=group.pool.name)
    return group


def _set_by_gpugen(node: Node, seen: Observation) -> Driver | None:
    """Return the driver that the node's label names. If its NVIDIADriver is gone, it is taken to have no settings."""
    digest = node.labels.get(drivers.LABEL)
    if not digest:
        return None
    version, settings = NVIDIA.read(node).driver, {}
    if found := seen.find(DRIVERS.kind, drivers.object_name(digest)):
        version = found.setting("version").text
        with contextlib.suppress(ValueError, TypeError):
            settings = dict(json.loads(found.manifest.at("metadata.annotations")[drivers.SETTINGS_ANNOTATION].text))
    elif DRIVERS.kind not in seen.searched and not (version and Driver(version, {}).digest == digest):
        raise GpugenError(
            f"node {printable(node.name)} has NVIDIADriver {printable(drivers.object_name(digest))}, which was not "
            "read, so a sync would replace its version or settings. Import `kubectl get nvidiadrivers -o json` too."
        )
    return Driver(version, settings) if version else None
