import importlib
from pathlib import Path

import click

from ..errors import GpugenError
from . import common

# The module of `review.plan` that renders each format.
_FORMATS = {"text": "text", "markdown": "markdown", "json": "data"}


@click.command("plan", short_help="Say what a change does to the GPUs.")
@common.paths_argument
@click.option(
    "--base",
    "base_name",
    default="HEAD",
    show_default=True,
    metavar="REF_OR_DIR",
    help="A git ref, or another folder of inventories.",
)
@common.format_option(*_FORMATS)
@click.option("--fail-on", type=click.Choice(["disruptive"]), help="Exit 1 if the plan has such a change.")
@common.overlays_option
@common.templates_option
def command(
    paths: tuple[Path, ...], base_name: str, format_: str, fail_on: str | None, overlays: Path, templates: Path | None
) -> None:
    """Compare the inventories with a base: which nodes drain, what restarts, and how capacity changes.

    PATH is an inventory or a folder of them (default: inventories). No file is changed, and no cluster is contacted.

    \b
    Examples:
      gpugen plan
      gpugen plan --base origin/main --format markdown
      gpugen plan --base origin/main --fail-on disruptive
      gpugen plan --base ../last-release/inventories
    """
    from ..inventory import loading
    from ..review.plan import base, compare

    present = [path for path in paths if base.inventories_at(path)]
    clusters = common.checked_clusters(present, "There is no plan until they are fixed.")
    before = base.load(base_name, paths, overlays)
    if not {*before.loaded.broken, *(old.name for old in before.loaded.clusters)} - {new.name for new in clusters}:
        loading.discover(paths)  # no cluster was deleted, so a path without inventories is a slip
    plan = compare.plan(before, clusters, templates)
    renderer = importlib.import_module(f"..review.plan.{_FORMATS[format_]}", __package__)
    click.echo(renderer.render(plan), nl=False)
    if fail_on and plan.is_disruptive:
        raise GpugenError("the plan is disruptive, and --fail-on disruptive is set.")
