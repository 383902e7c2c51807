"""Reads each node's hardware and layout, or says why no pool can describe the node."""

import functools
from collections.abc import Hashable, Iterator, Mapping, Set

from ..analysis.diagnose import diagnose, vm_fault
from ..analysis.diagnose.common import two_models
from ..core.kube import names
from ..core.kube.nodes import Node
from ..core.vendors import AMD, CONFIG_FILES, NVIDIA, VENDORS
from ..model.hardware.catalog import GpuModel, builtin
from ..model.hardware.configs import Sharing
from ..model.hardware.mig import MigLayout, Mix, Profile
from ..model.hardware.partitions import Partition
from ..observe import platforms
from ..observe.cluster import Observation
from ..observe.configs import selects
from ..observe.gpus import Identified, identify, is_for_vms, vendors_of
from ..text import hosts, limits
from ..text.wording import against, listing, quoted
from . import amd, nvidia
from .draft import Hardware, Indescribable, Notes, Reading, provider_model, sentences
from .operators import Operators

Outcome = Reading | Indescribable


def of(nodes: Mapping[str, Node], seen: Observation, operators: Operators, notes: Notes) -> dict[str, Reading]:
    """Return the reading of each node that a pool can describe, and note why the other GPU nodes are left out."""
    outcomes = dict(_outcomes(nodes, seen, operators))
    readings: dict[str, Reading] = {}
    for name, outcome in (outcomes | _by_peers(nodes, outcomes)).items():
        if isinstance(outcome, Reading):
            readings[name] = outcome
        else:
            notes.add(f"Left out. {outcome}", nodes=[name])
    healthy = {reading.hardware for name, reading in readings.items() if name not in seen.failing_conditions}
    for name in seen.failing_conditions.keys() & readings.keys():
        readings[name] = _as_repaired(nodes[name], readings[name], healthy)
    return readings


def _outcomes(nodes: Mapping[str, Node], seen: Observation, operators: Operators) -> Iterator[tuple[str, Outcome]]:
    @functools.cache  # like nodes are read once
    def read(shown: Identified) -> Outcome:
        try:
            return _read(shown, seen, operators)
        except Indescribable as reason:
            return reason

    for name in hosts.in_order(list(nodes)):
        node = nodes[name]
        vendors = vendors_of(node)
        if not vendors:
            continue
        offering = [vendor for vendor in vendors if VENDORS[vendor].read(node).resources]
        if len(offering) > 1:
            yield name, Indescribable("It has GPUs of both vendors, and a pool has one model.")
            continue
        shown = identify(node, (offering or vendors)[0], seen.vm_devices.get(name, {}))
        outcome = read(shown)
        others = listing(_other_device_configs(node, seen, operators)) if vendors == ["amd"] else ""
        if others:
            outcome = Indescribable(f"It belongs to DeviceConfig {others}, which needs an inventory of its own.")
        elif reason := two_models(shown):
            outcome = Indescribable(sentences(reason))
        elif isinstance(outcome, Indescribable) and name in seen.nodes:
            outcome = _with_cause(outcome, node, shown.vendor.name, seen)
        yield name, outcome


def _other_device_configs(node: Node, seen: Observation, operators: Operators) -> list[str]:
    selecting = [config for config in seen.all("DeviceConfig") if selects(config, node)]
    return [] if operators.objects["amd"] in selecting else [config.name for config in selecting]


def _with_cause(left_out: Indescribable, node: Node, vendor: str, seen: Observation) -> Indescribable:
    """Return the reason for leaving a node out, with its cause in place of a guess if that is known."""
    if is_for_vms(node):
        cause = vm_fault(node, seen)
    else:
        cause = None if node.resources else next(iter(diagnose(node, seen, builtin(), vendor)), None)
    if not cause or cause.code == "StrategyMismatch":  # the reason says that itself
        return left_out
    return Indescribable(f"{left_out.why} {sentences(cause)}")


def _read(shown: Identified, seen: Observation, operators: Operators) -> Reading:
    """Read GPUs by the labels of whoever sets them up. If that is not an operator, gpugen only describes them."""
    is_served = shown.vendor is AMD or operators.serve(shown)
    if shown.setup and (shown.setup.label or not is_served):
        return _by_providers_labels(shown, shown.setup)
    if not is_served and shown.provider and shown.provider.number and not _is_whole(shown, shown.provider.number):
        return _by_resources(shown, provider_model(shown.provider), shown.provider.number)
    reader = amd.Reader(shown, operators) if shown.vendor is AMD else nvidia.Reader(shown, operators)
    reading = _with_lost_gpus(reader.read(), shown, shown.fitted or 0)
    _check_strategy(reading.hardware, operators.strategies[shown.vendor.name] or "single")
    # Only a search of the cluster itself shows that there is no operator. A plain DaemonSet then offers the GPUs.
    if not is_served and shown.resources and NVIDIA.operator_kind[1] in seen.searched:
        return reading._replace(hardware=reading.hardware._replace(describe_only=True), aliases=frozenset())
    return reading


def _check_strategy(hardware: Hardware, strategy: str) -> None:
    if strategy == "mixed":
        conflict = "it uses MPS" if hardware.sharing and hardware.sharing.is_mps else None
    elif hardware.partition and not hardware.partition.uniform:
        conflict = "it has several modes"
    else:
        conflict = hardware.mig.not_single if hardware.mig else None
    if conflict:
        why = f"The cluster's strategy, {strategy}, cannot advertise it, as {conflict}."
        raise Indescribable(why, "Is the strategy changing?")


def _by_providers_labels(shown: Identified, setup: platforms.Setup) -> Reading:
    """Read a node from the labels in which its provider states the layout and the sharing."""
    if not setup.gpus:
        raise Indescribable("Its provider sets its GPUs up, and no label of the provider's names their model.")
    gpu = provider_model(setup.gpus)
    profile = _profile(gpu, setup.profile) if setup.profile else None
    each = (profile.max_count if profile else 1) * setup.replicas
    offered = shown.capacity.get(names.NVIDIA_GPU, 0)
    gpus = setup.gpus.number or offered // each
    if not 0 < gpus <= limits.GPUS_PER_NODE:
        raise Indescribable(f"It has {gpu.name}, but offers {offered or 'none'}, and no label says how many.")
    if offered > gpus * each:
        raise Indescribable(f"It offers {against(shown.capacity, {names.NVIDIA_GPU: gpus * each})}.")
    mig = MigLayout((Mix.of({profile: profile.max_count}),) * gpus) if profile else None
    sharing = Sharing(setup.method, setup.replicas, fail_requests_greater_than_one=True) if setup.replicas > 1 else None
    return Reading(Hardware(gpu, gpus, mig, sharing=sharing, describe_only=True))


def _is_whole(shown: Identified, gpus: int) -> bool:
    """Return whether the node's devices can be this many whole GPUs."""
    is_renamed = any(name.endswith(".shared") or NVIDIA.size_of(name) for name in shown.capacity)
    return not is_renamed and sum(shown.capacity.values()) <= gpus


def _by_resources(shown: Identified, gpu: GpuModel, gpus: int) -> Reading:
    """Read a node that offers other devices than the GPUs that its provider counts."""
    is_renamed = any(name.endswith(".shared") for name in shown.capacity)
    sizes = {NVIDIA.size_of(name) or "": count for name, count in shown.capacity.items()}
    if any(count % gpus for count in sizes.values()) or ("" in sizes and len(sizes) > 1):
        raise Indescribable("Its GPUs are not all divided or shared alike, and no label says how.")
    if "" in sizes:
        replicas = sizes[""] // gpus
        alike = [each for each in gpu.mig.profiles if each.max_count == replicas] if gpu.mig and not is_renamed else []
        doubts = [
            f"Each GPU's {replicas} devices were taken for shares. If they are slices, write `mig: all-{each.label}`."
            for each in alike[:1]
        ]
        hardware = Hardware(gpu, gpus, sharing=Sharing("timeSlicing", replicas, is_renamed), describe_only=True)
        return Reading(hardware, doubts=tuple(doubts))
    mix = Mix.of({_profile(gpu, size): count // gpus for size, count in sizes.items()})
    if is_renamed or (gpu.mig and gpu.mig.misfit(mix)):
        raise Indescribable("Its MIG instances are shared, and no label says how many there are.")
    return Reading(Hardware(gpu, gpus, MigLayout((mix,) * gpus), describe_only=True))


def _profile(gpu: GpuModel, name: str) -> Profile:
    profile = gpu.mig.profile(name) if gpu.mig else None
    if not profile:
        raise Indescribable(
            f"The catalogue has no {gpu.name} with MIG profile {quoted(name)}. Describe it under `catalog`."
        )
    return profile


def _with_lost_gpus(reading: Reading, shown: Identified, gpus: int) -> Reading:
    """Add those of the node's `gpus` that it does not show, if the others tell how they are divided."""
    hardware = reading.hardware
    mig, partition = hardware.mig, hardware.partition
    if gpus <= hardware.gpus or hardware.vm_workload:  # a host may keep some of its GPUs from virtual machines
        return reading
    if any(layout and len(set(layout.gpus)) > 1 for layout in (mig, partition)):
        doubt = f"Its provider counts {gpus} GPUs, and it shows {hardware.gpus}. Repair it, and import again."
        return reading._replace(doubts=(*reading.doubts, doubt))
    hardware = hardware._replace(
        gpus=gpus,
        mig=mig and MigLayout(mig.gpus[:1] * gpus),
        partition=partition and Partition(partition.gpus[:1] * gpus),
    )
    # Nothing shows what its config does with the missing GPUs.
    return reading._replace(hardware=hardware, aliases=reading.aliases - {shown.layout})


def _as_repaired(node: Node, reading: Reading, healthy: Set[Hardware]) -> Reading:
    """Give a faulty node the GPUs that it lacks to be like a healthy one. It must still show over half of them."""
    shown = identify(node, reading.hardware.gpu.vendor)
    if shown.fitted or reading.hardware in healthy:
        return reading
    gpus = reading.hardware.gpus
    candidates = (_with_lost_gpus(reading, shown, fitted) for fitted in range(gpus + 1, 2 * gpus))
    return next((each for each in candidates if each.hardware in healthy), reading)


def _by_peers(nodes: Mapping[str, Node], outcomes: Mapping[str, Outcome]) -> dict[str, Reading]:
    """Give each node that offers nothing yet the reading of the working nodes that were started as it was."""
    idle = [name for name in outcomes if _is_starting(nodes[name])]
    if not idle:
        return {}
    working: dict[Hashable, list[Reading]] = {}
    for name, outcome in outcomes.items():
        node = nodes[name]
        if node.resources and isinstance(outcome, Reading) and _origin(node):
            working.setdefault(_origin(node), []).append(outcome)
    agreed = {origin: each[0] for origin, each in working.items() if len({one.hardware for one in each}) == 1}
    return {name: reading for name in idle if (reading := agreed.get(_origin(nodes[name])))}


def _is_starting(node: Node) -> bool:
    if node.resources or is_for_vms(node):
        return False
    shown = identify(node, vendors_of(node)[0])
    return bool(shown.provider or not shown.identity)


def _origin(node: Node) -> Hashable:
    """Return the node's group, its instance type and the configs that it names. None if it is in no group."""
    configs = (node.labels.get(file.label) for file in CONFIG_FILES)
    named = tuple(None if name == names.MIG_DISABLED else name for name in configs)  # the operator adds that one
    group = platforms.node_group(node)
    return (group, node.labels.get(platforms.INSTANCE_TYPE), named) if group else None
