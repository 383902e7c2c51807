"""Compares the cluster's objects other than Nodes: those that gpugen edits or renders, and those left behind."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from ...analysis import rendered
from ...core.desired import Desired, Pool
from ...core.kube import drivers, machines
from ...core.kube.documents import Json, Ref, dig
from ...core.kube.patches import Field, Patch, is_from_chart
from ...core.kube.reasons import Reason, Refused
from ...core.kube.taints import Taint
from ...core.nodes import strategy
from ...core.nodes.configs import Configs
from ...core.objects import edits, machinesets
from ...core.objects.refusals import inclusion, leaving_to_helm
from ...core.rollout.obstacles import keeping_nfd_off
from ...core.vendors import DRIVERS, VENDORS
from ...model.cluster import Cluster
from ...observe.cluster import Observation
from ...observe.documents import BadInput
from ...render import configs, patches
from ...text.findings import Finding
from ...text.source import Position
from ...text.wording import listing, qualified
from ..part import SYNC, WrongEntries, absent, parts

_SYNC = "sync the cluster's Application, and read the result of its last sync"


class Expected(NamedTuple):
    """A ConfigMap that a sync should have left."""

    ref: Ref
    origin: Position
    wrong_entries: WrongEntries


def findings(cluster: Cluster, desired: Desired, seen: Observation) -> Iterator[Finding]:
    for name, patch in patches.of(cluster).items():
        yield from _shared_object(cluster, desired, seen, name, patch)
    for wanted in expected(cluster):
        yield from _own_object(cluster, seen, wanted)
    yield from _rendered_objects(cluster, seen)
    for part in parts(cluster):
        yield from part.findings(cluster, seen)
    yield from _unused_drivers(cluster, seen)
    yield from _sets_in_no_pool(cluster, desired, seen)
    if not cluster.has_agent:  # the agent refuses these
        for reason in configs.orphaned(desired, seen.snapshot):
            yield Finding("config-drift", cluster.source["pools"].key, reason.problem, reason.cure)


def expected(cluster: Cluster) -> Iterator[Expected]:
    """Yield the ConfigMaps that the patches point the operators at."""
    comparisons = {path: compare for part in parts(cluster) for path, compare in part.config_maps.items()}
    for patch, field, origin in patches.edits(cluster):
        if field.path in comparisons:
            namespace = patches.of(cluster)[patch].ref.namespace or cluster.nvidia.namespace  # a ClusterPolicy has none
            yield Expected(Ref.config_map(field.value, namespace), origin, comparisons[field.path])


def _shared_object(
    cluster: Cluster, desired: Desired, seen: Observation, patch_name: str, patch: Patch
) -> Iterator[Finding]:
    _, kind, _, name, namespace = patch.ref
    product, _ = patches.declared_by(cluster, patch_name)
    section = product.key
    # An absent strategy is never written, but the pools' resources rest on it.
    vendor = VENDORS.get(section)
    if not (patch.ref in desired.patches or (vendor and any(map(strategy.matters_to, desired.configured(vendor))))):
        return
    origins = {edit.field.path: edit.origin for edit in patches.edits(cluster) if edit.patch == patch_name}
    if section in cluster.source:
        position = cluster.source[section].key
    else:
        position = cluster.source["pools"].key if vendor else next(iter(origins.values()))
    live = seen.snapshot.objects.get(patch.ref)
    if not live:
        if others := [qualified(other.namespace, other.name) for other in seen.all(kind)]:
            message = f"there is no {kind} {qualified(namespace, name)}, only {listing(others, most=6)}"
            yield Finding("object-missing", position, message, f"correct its name or namespace under `{section}`")
        else:
            yield absent(seen, kind, name, position, "install the operator that it belongs to")
        return
    cure = SYNC
    if patch.is_by_owner:
        cure = inclusion(vendor, patch)
    elif is_from_chart(live):
        cure = f"the agent edits nothing that Helm owns, so {leaving_to_helm(vendor)}"
    if missing := patch.missing(live):
        problems = "; ".join(f"{field.key or field} {_problem(field, live)}" for field in missing)
        yield Finding("setting-drift", origins[missing[0].path], f"{patch.ref}: {problems}", cure)
    present = strategy.unstated(desired, vendor, live) if vendor else None
    if vendor and present:
        message = f"{patch.ref} has strategy {present}, and the inventory assumes single"
        is_reverted = strategy.was_set_by_agent(vendor, live) and not patch.is_by_owner
        yield Finding("setting-drift", position, message, SYNC if is_reverted else f"state `{vendor.strategy_key}`")


def _problem(field: Field, live: Json) -> str:
    found = dig(live, *field.path)
    if field.how == "tolerate":
        return f"does not tolerate {', '.join(map(str, field.untolerated(live)))}"
    if field.how in ("append", "join"):
        return f"lacks {', '.join(map(str, field.unlisted(live)))}"
    if field.how == "taint":
        return f"lacks {', '.join(str(Taint.from_json(entry)) for entry in field.unlisted(live))}"
    return "is not true" if field.value is True else f"is {found or 'not set'} and should be {field.value or 'empty'}"


def _own_object(cluster: Cluster, seen: Observation, wanted: Expected) -> Iterator[Finding]:
    ref, position, wrong_entries = wanted
    live = seen.find(ref.kind, ref.name, ref.namespace)
    if not live:
        yield absent(seen, ref.kind, ref.name, position, SYNC)
        return
    cure = "undo the edit; the agent does not rewrite an entry that a node names"
    try:
        if wrong := wrong_entries(cluster, live):
            message = f"{ref} lacks or misstates {listing(sorted(set(wrong)), most=6)}"
            yield Finding("config-drift", position, message, f"sync the Application, or {cure}")
    except BadInput as error:
        yield Finding("config-drift", position, str(error), cure)


def _rendered_objects(cluster: Cluster, seen: Observation) -> Iterator[Finding]:
    missing: dict[tuple[str, Position], list[str]] = {}
    for pair in rendered.pairs(cluster, seen.objects):
        if not pair.live:
            place = pair.origin if pair.kind.name in seen.searched else pair.section
            missing.setdefault((pair.kind.name, place), []).append(pair.qualified_name)
        elif not pair.wanted:
            message = f"{pair} has left the inventory, but not the cluster"
            yield Finding("leftover-object", pair.section, message, f"run `{pair.deletion}`")
        elif wrong := list(map(_drift, pair.differences())):
            yield Finding("object-drift", pair.origin, f"{pair}: {listing(wrong, most=4)}", _SYNC)
    for (kind, place), names in missing.items():
        yield absent(seen, kind, listing(names, "or", most=4), place, _SYNC)


def _drift(difference: rendered.Difference) -> str:
    path, live, wanted = difference
    return f"{path} is {live or 'not set'} and should be {wanted}" if wanted else f"{path} should not be set"


def _unused_drivers(cluster: Cluster, seen: Observation) -> Iterator[Finding]:
    """Report gpugen's NVIDIADrivers that no pool or node names, nor anything that makes nodes."""
    if not seen.nodes and "Node" not in seen.searched:
        return
    named = [each.labels.get(drivers.LABEL) for each in cluster.pools]
    named += [node.labels.get(drivers.LABEL) for node in seen.nodes.values()]
    for kind, path in ((machines.SETS.kind, machines.TEMPLATE), (machines.MACHINES.kind, ())):
        named += [dig(each.to_json(), *path, *machines.LABELS, drivers.LABEL) for each in seen.all(kind)]
    used = {drivers.object_name(digest) for digest in named if digest}
    for found in seen.all(DRIVERS.kind):
        if drivers.is_gpugens(found.to_json()) and found.name not in used:
            message = f"no pool or node uses NVIDIADriver {found.name}, of version {found.setting('version').text}"
            cure = f"run `kubectl delete nvidiadriver {found.name}`; a revert to that version creates it again"
            yield Finding("unused-driver", cluster.pool_key("nvidia", "driver"), message, cure)


def _sets_in_no_pool(cluster: Cluster, desired: Desired, seen: Observation) -> Iterator[Finding]:
    """Report the sets that no pool names and whose templates name a missing config. The agent reads none of them."""
    others = [each for each in seen.all(machines.SETS.kind) if each.name not in desired.machine_sets]
    if not others:
        return
    try:
        files = [Configs(vendor, file, desired, seen.snapshot) for vendor in VENDORS.values() for file in vendor.files]
        to_restore = edits.edited(seen.snapshot.objects.get(desired.state))
    except Refused:
        return  # reported as `unreadable-record`
    position = cluster.source["pools"].key
    for each in others:
        ref = machines.SETS._replace(name=each.name)
        if ref.path in to_restore:
            continue
        for reason in machinesets.orphaned_configs(desired, files, each.to_json()):
            yield Finding("machine-set-in-no-pool", position, f"{ref} {reason.problem}", reason.cure)


def is_born_tainted(pool: Pool) -> bool:
    """Return whether the pool's new nodes are meant to have taints before Node Feature Discovery has seen them."""
    return bool(pool.taints) and not (pool.is_listed or pool.describe_only)


def pools_without_nfd(
    cluster: Cluster, desired: Desired, seen: Observation, refusals: Collection[Reason]
) -> Iterator[Finding]:
    """Report the pools whose new nodes NFD would not reach, unless a node shows that they do without it."""
    daemon_sets = [each.to_json() for each in seen.all("DaemonSet")]
    working = {desired.pool_of(node) for node in seen.nodes.values() if node.resources}
    sources = {pool.name: pool.source for pool in cluster.pools}
    for pool in filter(is_born_tainted, desired.pools):
        reason = keeping_nfd_off(pool, pool.taints, daemon_sets)
        if reason and reason not in refusals and pool not in working:
            yield Finding("nfd-kept-off", sources[pool.name]["taints"].key, reason.problem, reason.cure, pool=pool.name)
