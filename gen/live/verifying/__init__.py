"""`gpugen verify`: where a cluster differs from its inventory, and what could not be checked."""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence
from pathlib import Path

from ...core.refs import Ref
from ...findings import Finding, collate
from ...model import Cluster
from ...wording import count, listing
from ..kubectl import Kubectl
from ..snapshot import Snapshot
from . import hardware, nodes, probing, settings, smi
from .drift import Roster


def findings(cluster: Cluster, snapshot: Snapshot, outputs: Mapping[str, smi.Output] | None = None) -> list[Finding]:
    """`outputs` is amd-smi's, by node; None if the hardware is not to be checked."""
    roster = Roster.of(cluster, snapshot)
    found = [*nodes.findings(cluster, snapshot, roster), *settings.findings(cluster, snapshot)]
    if outputs is not None:
        found += hardware.findings(cluster, roster, outputs)
    return collate(finding for finding in found if not any(waiver.covers(finding) for waiver in cluster.waivers))


def queries(cluster: Cluster) -> list[Ref]:
    """Return the objects to fetch even if no operator names them yet."""
    return [expected.ref for expected in settings.expected(cluster)]


def scope(cluster: Cluster, snapshot: Snapshot, outputs: Mapping[str, smi.Output]) -> str:
    """A sentence on how much was compared."""
    present = Roster.of(cluster, snapshot).pools.keys() & snapshot.nodes.keys()
    probed = sum(not output.failure for output in outputs.values())
    parts = [count(len(present), "node")] if snapshot.nodes or not probed else []
    parts += [f"the amd-smi output of {count(probed, 'node')}"] if probed else []
    return f"Compared {listing(parts)} with {cluster.path}."


def probed_outputs(
    kubectl: Kubectl, cluster: Cluster, snapshot: Snapshot, skip: Container[str]
) -> dict[str, smi.Output]:
    members = Roster.of(cluster, snapshot).members
    names = (name for pool in cluster.pools_of("amd") for name in members[pool.name])
    return probing.outputs(kubectl, cluster.amd.namespace, [name for name in names if name not in skip])


def saved_outputs(files: Sequence[tuple[str, Path]]) -> dict[str, smi.Output]:
    """amd-smi's output by node. A node may have one file for each command."""
    outputs: dict[str, smi.Output] = {}
    for node, path in files:
        outputs[node] = smi.Output(outputs.get(node, smi.Output()).listings + smi.load(path))
    return outputs
