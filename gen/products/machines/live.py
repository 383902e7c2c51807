"""Finds what keeps a set from scaling although it matches the inventory."""

from collections.abc import Iterator

from ...core import machines, names
from ...core.documents import dig
from ...findings import Finding
from ...live.dump import Dump
from ...live.importing.machinesets import autoscalers
from ...live.part import Part, absent
from ...model import Cluster, Pool
from ...source import Position
from ...wording import listing, printable
from . import NAMESPACE
from .inventory import is_known_to_autoscaler, unknown_accelerator


def findings(cluster: Cluster, dump: Dump) -> Iterator[Finding]:
    autoscaled = [pool.source["autoscale"].key for pool in cluster.pools if "autoscale" in pool.source]
    if autoscaled and not dump.find("ClusterAutoscaler", "default"):
        cure = "create it, as no MachineAutoscaler works without it"
        yield absent(dump, "ClusterAutoscaler", "default", autoscaled[0], cure)
    for pool in cluster.pools:
        for entry in pool.source["machineSets"]:
            yield from _second_autoscalers(pool, entry.data, dump)
            yield from _owners_accelerator(cluster, pool, entry.data, entry.position, dump)


def _second_autoscalers(pool: Pool, machine_set: str, dump: Dump) -> Iterator[Finding]:
    others = [each.name for each in autoscalers(dump, machine_set) if each.name != machine_set]
    if others and "autoscale" in pool.source:
        message = printable(f"MachineSet {machine_set} already has the MachineAutoscaler {listing(others, most=4)}")
        cure = "delete that one, or remove `autoscale`"
        yield Finding("second-autoscaler", pool.source["autoscale"].key, message, cure, pool=pool.name)


def _owners_accelerator(cluster: Cluster, pool: Pool, name: str, position: Position, dump: Dump) -> Iterator[Finding]:
    """The agent takes its own label off by itself."""
    if is_known_to_autoscaler(cluster, pool) or not (found := dump.find("MachineSet", name, NAMESPACE)):
        return
    template = dig(found.to_json(), *machines.TEMPLATE)
    is_own = names.ACCELERATOR_LABEL in (dig(template, *machines.BORN) or "")
    if dig(template, *machines.LABELS, names.ACCELERATOR_LABEL) and not is_own:
        yield unknown_accelerator(pool, position, f"take the label out of the template of MachineSet {name}")


PART = Part(findings=findings)
