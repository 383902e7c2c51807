"""Runs amd-smi on a pool's nodes, and compares what it shows with the pool: devices, GPUs and modes."""

from collections.abc import Container, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

from ...core.desired import Desired
from ...core.vendors import AMD
from ...model.cluster import Cluster, Pool
from ...model.hardware.partitions import Mode
from ...observe import smi
from ...observe.cluster import Observation
from ...observe.kubectl import AT_ONCE, Kubectl
from ...observe.smi import Device, Listing, Output
from ...process import CommandFailed
from ...text.errors import GpugenError, Missing
from ...text.findings import Finding
from ...text.wording import count, listing, quoted, suggest
from .nodes import grouped, layout_key, members

_REPARTITION = "read the log of its device-config-manager pod; a busy GPU cannot be repartitioned"


def findings(
    cluster: Cluster, desired: Desired, seen: Observation, outputs: Mapping[str, Output], *, only_given: bool = False
) -> Iterator[Finding]:
    """Yield the differences. With `only_given`, pass over the pools for none of whose nodes there is an output."""
    pools, nodes = cluster.pools_of("amd"), members(desired, seen)
    known = [name for pool in pools for name in nodes[pool.name]]
    if strangers := sorted(outputs.keys() - set(known)):
        is_selected = not all(pool.is_listed for pool in pools)
        cure = "for a pool without `nodes`, add the Nodes with --from" if is_selected else "check the name"
        advice = suggest(strangers[0], known, cure)
        raise Missing(f"{quoted(strangers[0])} is in no AMD pool of {cluster.path}; {advice}")
    for pool in pools:
        if not (only_given and outputs.keys().isdisjoint(nodes[pool.name])):
            yield from grouped({name: _drifts(outputs.get(name), pool) for name in nodes[pool.name]}, pool)


def miscounted(cluster: Cluster, desired: Desired, seen: Observation, outputs: Mapping[str, Output]) -> Iterator[str]:
    """Yield the nodes on which amd-smi shows another number of GPUs than their pool has."""
    nodes = members(desired, seen)
    for pool in cluster.pools_of("amd"):
        for name in nodes[pool.name]:
            if any(drift.rule == "wrong-gpu-count" for drift in _drifts(outputs.get(name), pool)):
                yield name


def _drifts(output: Output | None, pool: Pool) -> list[Finding]:
    position = layout_key(pool)
    if not output or output.failure:
        reason = output.failure if output else "no output of amd-smi was given"
        cure = "save the output on the node, and give it with `--amd-smi NODE=FILE`"
        return [Finding("not-checked", position, f"its hardware was not checked: {reason}", cure)]
    drifts: list[Finding] = []
    for one in output.listings:
        drifts += _of_truncated(one, pool) if one.truncation else _of_whole(one, pool)
    if pool.modes and not any(one.tells_modes or one.truncation for one in output.listings):
        message = "its modes were not checked: `amd-smi list` does not show them"
        drifts.append(Finding("not-checked", position, message, "add the output of `amd-smi static --partition`"))
    return list(dict.fromkeys(drifts))  # both commands show a missing device


def _of_truncated(one: Listing, pool: Pool) -> Iterator[Finding]:
    message = f"{one.source} is truncated ({one.truncation}), so its devices cannot be counted"
    yield Finding("truncated-output", layout_key(pool), message, "redirect the whole output to a file, and give that")
    if not pool.modes:
        return
    if strays := {device.mode for device in one.devices} - {None, *pool.modes.gpus}:
        message = f"amd-smi shows {listing(sorted(map(str, strays)))}, not {pool.modes}"
        yield Finding("partition-drift", layout_key(pool), message, _REPARTITION)


def _of_whole(one: Listing, pool: Pool) -> Iterator[Finding]:
    gpus, wanted = _physical_gpus(one.devices, pool.gpu.compute_dies), pool.modes.gpus if pool.modes else ()
    if len(gpus) != pool.gpus_per_node:
        message = f"amd-smi shows {count(len(gpus), 'GPU')}, not {pool.gpus_per_node}"
        cure = "correct `gpusPerNode`; or check that the output is whole, and look for a GPU that is off the bus"
        yield Finding("wrong-gpu-count", pool.source["gpusPerNode"].position, message, cure)
        return  # the rest is compared by index, and the indexes have shifted

    misfits = _wrong_modes(gpus, wanted, tells_modes=one.tells_modes)
    for misfit, indexes in misfits.items():
        message = f"amd-smi shows GPU {listing(indexes)} {misfit}"
        yield Finding("partition-drift", layout_key(pool), message, _REPARTITION)

    sizes = [mode.devices(pool.gpu.compute_dies) for mode in wanted] or [1] * pool.gpus_per_node
    found = [len(devices) for devices in gpus]
    if found != sizes:
        odd = [f"GPU {i} has {n} of {size}" for i, (n, size) in enumerate(zip(found, sizes, strict=True)) if n != size]
        message = f"amd-smi shows {sum(found)} of {sum(sizes)} logical devices: {listing(odd, most=3)}"
        cure = "check that the output is whole; for one missing device, AMD advises unloading the BMC's `ast` driver"
        yield Finding("device-count", layout_key(pool), message, _REPARTITION if misfits else cure)


def _wrong_modes(gpus: Sequence[list[Device]], wanted: Sequence[Mode], *, tells_modes: bool) -> dict[str, list[str]]:
    """Return the indexes of the GPUs that are not in their modes, by a phrase that says how they differ."""
    misfits: dict[str, list[str]] = {}
    for index, (devices, mode) in enumerate(zip(gpus, wanted, strict=False)):
        modes = {device.mode for device in devices if device.mode}
        if modes - {mode}:
            misfits.setdefault(f"in {listing(sorted(map(str, modes)))}, not {mode}", []).append(str(index))
        elif tells_modes and not modes and devices[0].partition_id in (0, None):
            misfits.setdefault(f"in no known mode, not {mode}", []).append(str(index))
    return misfits


def _physical_gpus(devices: Sequence[Device], compute_dies: int) -> list[list[Device]]:
    gpus: list[list[Device]] = []
    for device in devices:
        if not gpus or _starts_another(gpus[-1], device, compute_dies):
            gpus.append([])
        gpus[-1].append(device)
    return gpus


def _starts_another(gpu: Sequence[Device], device: Device, compute_dies: int) -> bool:
    last = gpu[-1]
    if device.card:
        return device.card != last.card
    if device.partition_id is not None and last.partition_id is not None:
        return device.partition_id <= last.partition_id
    # The oldest releases give neither, and repeat the modes for each partition.
    return not last.mode or device.mode != last.mode or len(gpu) == last.mode.devices(compute_dies)


def outputs(kubectl: Kubectl, desired: Desired, seen: Observation, skip: Container[str]) -> dict[str, Output]:
    namespace, by_pool = desired.namespaces[AMD], members(desired, seen)
    nodes = [name for pool in desired.pools_of(AMD) for name in by_pool[pool.name] if name not in skip]
    pods = kubectl.config_managers(namespace) if nodes else {}

    def probe(node: str) -> Output:
        if node not in pods:
            return Output(failure=f"it has no running device-config-manager pod in {namespace}")
        try:
            texts = {
                f"`{' '.join(command)}`": kubectl.run_in(namespace, pods[node], command) for command in smi.COMMANDS
            }
            return Output(tuple(one for source, text in texts.items() for one in smi.parse(text, source)))
        except CommandFailed as failure:
            return Output(failure=f"amd-smi did not run: {(failure.stderr or str(failure)).splitlines()[-1]}")
        except GpugenError as error:
            return Output(failure=str(error))

    from rich.console import Console  # slow to import, and only `--exec` needs it
    from rich.progress import track

    console = Console(stderr=True)
    with ThreadPoolExecutor(AT_ONCE) as pool:
        results = pool.map(probe, nodes)
        shown = track(results, "amd-smi", len(nodes), console=console, transient=True, disable=not console.is_terminal)
        return dict(zip(nodes, shown, strict=True))
