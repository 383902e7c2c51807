"""Runs amd-smi on each node, in the node's own Device Config Manager pod."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from rich.console import Console
from rich.progress import track

from ...errors import GpugenError
from ...process import CommandFailed
from ..kubectl import AT_ONCE, Kubectl
from . import smi


def outputs(kubectl: Kubectl, namespace: str, nodes: Sequence[str]) -> dict[str, smi.Output]:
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
