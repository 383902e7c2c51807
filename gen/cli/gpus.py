from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from ..errors import Missing
from . import common, output

if TYPE_CHECKING:
    from ..hardware.catalog import Catalog, GpuModel

inventory_option = click.option(
    "--inventory",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Include the models that this inventory's `catalog` adds or corrects.",
)


@click.command("gpus", short_help="List the GPU models, or show how one can be divided.")
@click.argument("name", metavar="[MODEL]", required=False)
@inventory_option
def command(name: str | None, inventory: Path | None) -> None:
    """List the GPU models. With MODEL, draw its MIG profiles and the layouts that fill it, or its AMD partitions.

    MODEL is a name, an alias or a node's product label, in any letter case.

    \b
    Examples:
      gpugen gpus
      gpugen gpus A100-80GB
      gpugen gpus GB200 --inventory inventories/prod.yaml
    """
    from ..review import gpus

    catalog = catalog_of(inventory)
    output.styled(gpus.catalogue(catalog) if name is None else gpus.model(find(catalog, name)))


def catalog_of(inventory: Path | None) -> Catalog:
    """Return the built-in catalogue, with the inventory's `catalog` applied if there is one.

    Mistakes elsewhere in the inventory are ignored, because people often look a model up in order to fix one.
    """
    if inventory is None:
        from ..hardware import catalog

        return catalog.builtin()
    from ..inventory import loading
    from ..inventory.repository import Repository, root_of

    cluster, _ = loading.load(inventory, Repository(root_of(inventory)))
    if not cluster or cluster.doubts.about("catalog"):
        (cluster,) = common.checked_clusters([inventory])
    return cluster.catalog


def find(catalog: Catalog, name: str) -> GpuModel:
    if gpu := catalog.find(name):
        return gpu
    raise Missing(f"{catalog.objection(name)}; {catalog.advice(name)}")
