"""`gpugen verify`: where a cluster differs from its inventory, and what could not be checked."""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path

from ...core.decide import decide
from ...core.desired import Desired
from ...core.refs import Ref
from ...core.vendors import AMD
from ...findings import Finding, collate
from ...model import Cluster
from ...wording import count, listing
from ..dump import Dump
from ..kubectl import Kubectl
from . import hardware, nodes, probing, settings, smi
from .drift import members


def findings(
    cluster: Cluster, desired: Desired, dump: Dump, outputs: Mapping[str, smi.Output] | None = None
) -> list[Finding]:
    """Return all differences. `outputs` is amd-smi's, by node; None if the hardware is not to be checked."""
    snapshot = dump.snapshot(desired)
    decision = decide(desired, snapshot, datetime.now(UTC))
    found = [
        *nodes.findings(cluster, desired, dump, decision),
        *settings.findings(cluster, desired, dump, snapshot, decision),
    ]
    if outputs is not None:
        found += hardware.findings(cluster, members(desired, dump), outputs)
    return collate(finding for finding in found if not any(waiver.covers(finding) for waiver in cluster.waivers))


def queries(cluster: Cluster) -> list[Ref]:
    """Return the objects to fetch even if no operator names them yet."""
    return [expected.ref for expected in settings.expected(cluster)]


def scope(cluster: Cluster, desired: Desired, dump: Dump, outputs: Mapping[str, smi.Output]) -> str:
    """A sentence on how much was compared."""
    present = list(filter(desired.pool_of, dump.nodes.values()))
    probed = sum(not output.failure for output in outputs.values())
    parts = [count(len(present), "node")] if dump.nodes or not probed else []
    parts += [f"the amd-smi output of {count(probed, 'node')}"] if probed else []
    return f"Compared {listing(parts)} with {cluster.path}."


def probed_outputs(kubectl: Kubectl, desired: Desired, dump: Dump, skip: Container[str]) -> dict[str, smi.Output]:
    by_pool = members(desired, dump)
    names = [name for pool in desired.pools_of(AMD) for name in by_pool[pool.name] if name not in skip]
    return probing.outputs(kubectl, desired.namespaces[AMD], names)


def saved_outputs(files: Sequence[tuple[str, Path]]) -> dict[str, smi.Output]:
    """amd-smi's output by node. A node may have one file for each command."""
    outputs: dict[str, smi.Output] = {}
    for node, path in files:
        outputs[node] = smi.Output(outputs.get(node, smi.Output()).listings + smi.load(path))
    return outputs
