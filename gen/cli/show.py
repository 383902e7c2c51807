import importlib
from pathlib import Path

import click

from . import common, output

# The module of `review.show` that renders each format. Only one is imported: rich and Jinja are slow to load.
_FORMATS = {"text": "text", "json": "data", "html": "page"}


@click.command("show", short_help="Draw the fleet: its pools, slices and capacity.")
@common.paths_argument
@common.format_option(*_FORMATS)
def command(paths: tuple[Path, ...], format_: str) -> None:
    """Draw the fleet as the inventories describe it: how each GPU is divided, what each node advertises, and totals.

    PATH is an inventory or a folder of them (default: inventories). No cluster is contacted.

    \b
    Examples:
      gpugen show
      gpugen show inventories/prod.yaml --format json
      gpugen show --format html > fleet.html
    """
    renderer = importlib.import_module(f"..review.show.{_FORMATS[format_]}", __package__)
    output.styled(renderer.render(common.checked_clusters(paths)))
