import re
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

import click

from .. import limits
from ..errors import Missing
from ..wording import quoted
from . import common, gpus, output

if TYPE_CHECKING:
    from ..hardware.mig import Profile

# Five digits keep the solver's floating point far from any rounding that could cost a GPU.
_REQUEST = re.compile(r"(.+)=([1-9][0-9]{0,4})")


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
@gpus.inventory_option
@common.format_option("text", "json")
def command(name: str, requests: tuple[str, ...], gpus_per_node: int, inventory: Path | None, format_: str) -> None:
    """Find the fewest GPUs of a model that give these MIG slices, and print them as pools to paste in an inventory.

    \b
    Examples:
      gpugen fit A100-80GB 1g.10gb=20 3g.40gb=5
      gpugen fit H200 1g.18gb=100 --gpus-per-node 4 > inventories/new.yaml
      gpugen fit A30 1g.6gb=9 2g.12gb+me=2 --format json
    """
    from ..hardware.fit import Fit
    from ..inventory.layouts import profile_advice
    from ..review.fit import FORMATS

    catalog = gpus.catalog_of(inventory)
    gpu = gpus.find(catalog, name)
    if not gpu.mig:
        raise Missing(f"{gpu.name} has no MIG profiles; `gpugen gpus {gpu.name}` shows what it offers")
    demand: Counter[Profile] = Counter()
    for request in requests:
        if not (match := _REQUEST.fullmatch(request)):
            form = f"PROFILE=COUNT with a count from 1 to 99999, such as {gpu.mig.profiles[0].name}=4"
            raise click.UsageError(f"{quoted(request)} is not {form}")
        if not (profile := gpu.mig.profile(match[1])):
            cure = profile_advice(match[1], gpu, catalog)
            raise Missing(f"{gpu.name} has no MIG profile {quoted(match[1])}; {cure}")
        demand[profile] += int(match[2])
    fit = Fit.of(gpu.mig, demand, gpus_per_node)
    if format_ == "text" and fit.node_count > limits.NODES_PER_CLUSTER:
        size = f"{fit.node_count:,} nodes, and an inventory holds {limits.NODES_PER_CLUSTER:,}"
        raise click.UsageError(f"this takes {size}; divide the demand among clusters, or use --format json")
    output.styled(FORMATS[format_](gpu, fit))
