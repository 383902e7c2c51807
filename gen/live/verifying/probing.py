"""Runs amd-smi on each node, in the node's own Device Config Manager pod."""

from collections.abc import Container
from concurrent.futures import ThreadPoolExecutor

from rich.console import Console
from rich.progress import track

from ...core.desired import Desired
from ...core.vendors import AMD
from ...errors import GpugenError
from ...process import CommandFailed
from ..dump import Dump
from ..kubectl import AT_ONCE, Kubectl
from . import smi
from .drift import members


def outputs(kubectl: Kubectl, desired: Desired, dump: Dump, skip: Container[str]) -> dict[str, smi.Output]:
    namespace, by_pool = desired.namespaces[AMD], members(desired, dump)
    nodes = [name for pool in desired.pools_of(AMD) for name in by_pool[pool.name] if name not in skip]
    pods = kubectl.config_managers(namespace) if nodes else {}

    def probe(node: str) -> smi.Output:
        if node not in pods:
            return smi.Output(failure=f"it has no running device-config-manager pod in {namespace}")
        try:
            texts = {
                f"`{' '.join(command)}`": kubectl.run_in(namespace, pods[node], command) for command in smi.COMMANDS
            }
            return smi.Output(tuple(one for source, text in texts.items() for one in smi.parse(text, source)))
        except CommandFailed as failure:
            return smi.Output(failure=f"amd-smi did not run: {(failure.stderr or str(failure)).splitlines()[-1]}")
        except GpugenError as error:
            return smi.Output(failure=str(error))

    console = Console(stderr=True)
    with ThreadPoolExecutor(AT_ONCE) as pool:
        results = pool.map(probe, nodes)
        shown = track(results, "amd-smi", len(nodes), console=console, transient=True, disable=not console.is_terminal)
        return dict(zip(nodes, shown, strict=True))
