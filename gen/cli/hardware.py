"""The commands that answer questions about GPU models."""

from __future__ import annotations

import re
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ..text import limits
from ..text.errors import Missing
from ..text.wording import quoted
from . import common, output

if TYPE_CHECKING:
    from ..model.hardware.catalog import Catalog, GpuModel
    from ..model.hardware.mig import Profile

_inventory_option = click.option(
    "--inventory",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Include the models that this inventory's `catalog` adds or corrects.",
)
# Five digits keep the solver's floating point far from any rounding that could cost a GPU.
_REQUEST = re.compile(r"(.+)=([1-9][0-9]{0,4})")


@click.command("gpus", short_help="List the GPU models, or show how one can be divided.")
@click.argument("name", metavar="[MODEL]", required=False)
@_inventory_option
def gpus_command(name: str | None, inventory: Path | None) -> None:
    """List the GPU models. With MODEL, draw its MIG profiles and the layouts that fill it, or its AMD partitions.

    MODEL is a name, an alias or a node's product label, in any letter case.

    \b
    Examples:
      gpugen gpus
      gpugen gpus A100-80GB
      gpugen gpus GB200 --inventory inventories/prod.yaml
    """
    from ..views import hardware

    catalog = _catalog(inventory)
    output.styled(hardware.catalogue(catalog) if name is None else hardware.model(_find(catalog, name)))


def _catalog(inventory: Path | None) -> Catalog:
    """Return the built-in catalogue, with the inventory's `catalog` applied if there is one.

    Mistakes elsewhere in the inventory are ignored, because people often look a model up in order to fix one.
    """
    if inventory is None:
        from ..model.hardware import catalog

        return catalog.builtin()
    from ..inventory import loading
    from ..inventory.repository import Repository, root_of
    from ..products import PRODUCTS

    cluster, _ = loading.load(inventory, Repository(root_of(inventory)), PRODUCTS)
    if not cluster or cluster.doubts.about("catalog"):
        (cluster,) = common.checked_clusters([inventory])
    return cluster.catalog


def _find(catalog: Catalog, name: str) -> GpuModel:
    if gpu := catalog.find(name):
        return gpu
    raise Missing(f"{catalog.objection(name)}; {catalog.advice(name)}")


@click.command("fit", short_help="Find the fewest GPUs that provide given MIG slices.")
@click.argument("name", metavar="MODEL")
@click.argument("requests", metavar="PROFILE=COUNT...", nargs=-1, required=True)
@click.option(
    "--gpus-per-node",
    type=click.IntRange(1, limits.GPUS_PER_NODE),
    default=8,
    show_default=True,
    metavar="N",
    help="The GPUs in each node.",
)
@_inventory_option
@common.format_option("text", "json")
def fit_command(name: str, requests: tuple[str, ...], gpus_per_node: int, inventory: Path | None, format_: str) -> None:
    """Find the fewest GPUs of a model that give these MIG slices, and print them as pools to paste in an inventory.

    \b
    Examples:
      gpugen fit A100-80GB 1g.10gb=20 3g.40gb=5
      gpugen fit H200 1g.18gb=100 --gpus-per-node 4 > inventories/new.yaml
      gpugen fit A30 1g.6gb=9 2g.12gb+me=2 --format json
    """
    from ..inventory.layouts import profile_advice
    from ..model.hardware.fit import Fit
    from ..views.hardware import FORMATS

    catalog = _catalog(inventory)
    gpu = _find(catalog, name)
    if not gpu.mig:
        raise Missing(f"{gpu.name} has no MIG profiles; `gpugen gpus {gpu.name}` shows what it offers")
    demand: Counter[Profile] = Counter()
    for request in requests:
        match = _REQUEST.fullmatch(request)
        if not match:
            form = f"PROFILE=COUNT with a count from 1 to 99999, such as {gpu.mig.profiles[0].name}=4"
            raise click.UsageError(f"{quoted(request)} is not {form}")
        profile = gpu.mig.profile(match[1])
        if not profile:
            cure = profile_advice(match[1], gpu, catalog)
            raise Missing(f"{gpu.name} has no MIG profile {quoted(match[1])}; {cure}")
        demand[profile] += int(match[2])
    fit = Fit.of(gpu.mig, demand, gpus_per_node)
    if format_ == "text" and fit.node_count > limits.NODES_PER_CLUSTER:
        size = f"{fit.node_count:,} nodes, and an inventory holds {limits.NODES_PER_CLUSTER:,}"
        raise click.UsageError(f"this takes {size}; divide the demand among clusters, or use --format json")
    output.styled(FORMATS[format_](gpu, fit))
