"""Reads NVIDIA nodes whose GPUs a provider or a plain DaemonSet sets up. Their pools are `describeOnly`."""

from collections.abc import Sequence
from dataclasses import replace

from ..core.kube import names
from ..core.vendors import NVIDIA
from ..model.hardware.catalog import GpuModel
from ..model.hardware.configs import Sharing
from ..model.hardware.mig import MigLayout, Mix, Profile
from ..observe import platforms
from ..observe.cluster import Observation
from ..observe.gpus import Identified, identify
from ..text import limits
from ..text.wording import against, quoted
from .draft import Group, Hardware, Indescribable, Notes, Reading, provider_model
from .operators import Operators


def read(shown: Identified, operators: Operators) -> Reading | None:
    """Return the reading of a node that someone else sets up. None if gpugen could do that."""
    if shown.setup and (shown.setup.label or not _has_operator(shown, operators)):
        return _by_labels(shown, shown.setup)
    if shown.provider and shown.provider.number and not _has_operator(shown, operators):
        return _by_resources(shown, shown.provider, shown.provider.number)
    return None


def _has_operator(shown: Identified, operators: Operators) -> bool:
    return shown.has_operands or bool(operators.objects[shown.vendor.name])


def is_by_plain_plugin(shown: Identified, seen: Observation, operators: Operators) -> bool:
    """Return whether the node offers NVIDIA GPUs, though the cluster itself was searched in vain for an operator."""
    is_absent = NVIDIA.operator_kind[1] in seen.searched and not _has_operator(shown, operators)
    return is_absent and shown.vendor is NVIDIA and bool(shown.resources)


def as_it_is(outcome: Reading | Indescribable) -> Reading | Indescribable:
    """Return the reading of a node whose configs are not gpugen's to take over."""
    if isinstance(outcome, Indescribable):
        return outcome
    return outcome._replace(hardware=outcome.hardware._replace(describe_only=True), aliases=frozenset())


def _by_labels(shown: Identified, setup: platforms.Setup) -> Reading:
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
    return Reading(Hardware(gpu, gpus, mig, sharing=sharing, describe_only=True), frozenset(), (), {})


def _by_resources(shown: Identified, provider: platforms.CloudGpus, gpus: int) -> Reading | None:
    """Read a node that offers other devices than the GPUs that its provider counts."""
    is_renamed = any(name.endswith(".shared") for name in shown.capacity)
    sizes = {NVIDIA.size_of(name) or "": count for name, count in shown.capacity.items()}
    if sizes.keys() <= {""} and sum(sizes.values()) <= gpus and not is_renamed:
        return None
    gpu = provider_model(provider)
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
        return Reading(hardware, frozenset(), tuple(doubts), {})
    mix = Mix.of({_profile(gpu, size): count // gpus for size, count in sizes.items()})
    if is_renamed or (gpu.mig and gpu.mig.misfit(mix)):
        raise Indescribable("Its MIG instances are shared, and no label says how many there are.")
    return Reading(Hardware(gpu, gpus, MigLayout((mix,) * gpus), describe_only=True), frozenset(), (), {})


def _profile(gpu: GpuModel, name: str) -> Profile:
    profile = gpu.mig.profile(name) if gpu.mig else None
    if not profile:
        raise Indescribable(
            f"The catalogue has no {gpu.name} with MIG profile {quoted(name)}. Describe it under `catalog`."
        )
    return profile


def without_agent(groups: Sequence[Group], operators: Operators, notes: Notes) -> tuple[Group, ...] | None:
    """Return the groups, all only described, if the cluster leaves the agent nothing to set up. Otherwise None."""
    if not (groups and all(_needs_no_agent(group, operators) for group in groups)):
        return None
    notes.add("Others set these GPUs up, so gpugen only describes them, and needs no code in the cluster.")
    pools = (replace(group.pool, describe_only=True, has_agent=False, config_aliases=()) for group in groups)
    return tuple(group._replace(pool=pool) for group, pool in zip(groups, pools, strict=True))


def _needs_no_agent(group: Group, operators: Operators) -> bool:
    """Return whether the group has a selector, and gets its GPUs with no help from gpugen or an operator."""
    pool, nodes = group.pool, group.members
    if not pool.selector or any(names.POOL_LABEL in node.labels for node in nodes):
        return False
    if pool.describe_only:
        return True
    shown = [identify(node, pool.vendor) for node in nodes]
    is_plain = all(each.provider and not _has_operator(each, operators) for each in shown)
    return is_plain and any(each.resources for each in shown) and pool.is_whole and not pool.sharing
