"""The answer of `gpugen fit`: as an inventory to paste, and as JSON."""

import json
from collections.abc import Iterator

from rich.text import Text

from .. import hosts
from ..hardware.catalog import GpuModel
from ..hardware.fit import Demand, Fit
from ..hardware.mig import MigLayout
from ..wording import count
from . import pictures, terminal
from .gpus import as_yaml


def text(gpu: GpuModel, fit: Fit) -> str:
    return terminal.render(_inventory(gpu, fit), wrap=False)


def as_json(gpu: GpuModel, fit: Fit) -> str:
    answer = {
        "gpu": gpu.name,
        "gpus": fit.gpus,
        "layouts": [{"count": gpus, "slices": mix.slices} for mix, gpus in fit.mixes.items()],
        "gpusPerNode": fit.gpus_per_node,
        "migStrategy": "mixed" if fit.needs_mixed else "single",
        "pools": [
            {
                "nodeCount": nodes,
                "mig": [{"devices": indexes, "slices": mix.slices} for mix, indexes in layout.groups.items() if mix],
            }
            for layout, nodes in fit.nodes.items()
        ],
        "spare": {
            "slices": {profile.name: number for profile, number in fit.spare_instances.items()},
            "wholeGpus": fit.spare_gpus,
        },
    }
    return json.dumps(answer, indent=2) + "\n"


FORMATS = {"text": text, "json": as_json}


def _inventory(gpu: GpuModel, fit: Fit) -> Iterator[str | Text]:
    spare = _terms(fit.spare_instances) + [count(fit.spare_gpus, "whole GPU")] * bool(fit.spare_gpus)
    yield from _comment("Wanted", _terms(fit.demand))
    yield f"# Fewest: {count(fit.gpus, 'GPU')}, in {count(fit.node_count, 'node')} of {fit.gpus_per_node}"
    yield from _comment("Spare", spare or ["nothing"])
    yield "version: 1"
    yield "pools:"
    first, smallest = 1, min(fit.demand, key=lambda profile: profile.shape)
    for number, (layout, size) in enumerate(fit.nodes.items(), 1):
        yield f"  sliced-{number}:" if len(fit.nodes) > 1 else "  sliced:"
        yield f"    gpu: {json.dumps(gpu.name)}"  # an inventory's catalogue may name a model `6000`
        yield f"    gpusPerNode: {fit.gpus_per_node}"
        yield "    nodes:  # replace with your own"
        yield f"      - {hosts.fold(f'node-{node}' for node in range(first, first + size))[0]}"
        yield from _mig(gpu, layout)
        if not fit.needs_mixed and (own := next(iter(layout.instances), None)) != smallest:
            key = own.label if own else "whole-gpu"
            yield f'    taints: ["{key}:NoSchedule"]  # as every size is nvidia.com/gpu'
        first += size
    if fit.needs_mixed:
        yield "nvidia: {migStrategy: mixed}  # for the whole cluster"


def _terms(instances: Demand) -> list[str]:
    return [f"{number:,} x {profile.name}" for profile, number in instances.items()]


def _comment(name: str, terms: list[str]) -> Iterator[str]:
    """Yield the terms as comment lines, three to a line so that even the longest fit."""
    for start in range(0, len(terms), 3):
        yield f"# {'' if start else name + ':':8}{', '.join(terms[start : start + 3])}"


def _mig(gpu: GpuModel, layout: MigLayout) -> Iterator[str | Text]:
    drawn = dict(pictures.captioned(pictures.sliced(gpu, mix) for mix in layout.gpus))
    width = max(map(len, drawn))
    for caption, picture in drawn.items():
        yield Text.assemble(f"    # {caption:{width}} ", terminal.bar(picture))
    if layout.uniform:
        yield f"    mig: {gpu.stock_name(layout.uniform) or as_yaml(layout.uniform)}"
        return
    yield "    mig:"
    for mix, indexes in layout.groups.items():
        if mix:
            yield f"      - devices: {indexes}"
            yield f"        slices: {as_yaml(mix)}"
