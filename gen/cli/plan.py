import gc
import importlib
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ..errors import GpugenError
from . import common, output

if TYPE_CHECKING:
    from ..forecast import Forecast
    from ..review.plan.changes import Plan

# The module of `review.plan` that renders each format.
_FORMATS = {"text": "text", "markdown": "markdown", "json": "data"}
_NO_PLAN = "There is no plan until they are fixed."


@click.command("plan", short_help="Say what a change does to the GPUs.")
@common.paths_argument
@click.option(
    "--base",
    "base_name",
    default="HEAD",
    show_default=True,
    metavar="REF_OR_DIR",
    help="What to compare with: a git ref, or another folder of inventories.",
)
@click.option("--live", is_flag=True, help="Compare one inventory with its cluster instead of with --base.")
@click.option("--from", "dumps", multiple=True, type=common.DUMP, metavar="FILE", help="Like --live, but from a dump.")
@common.cluster_options
@common.format_option(*_FORMATS)
@click.option(
    "--fail-on",
    multiple=True,
    type=click.Choice(["disruptive", "stranded", "refused"]),
    help="Exit with 1 if a change is disruptive, a pod would fit on no node, or the agent would refuse. Repeatable.",
)
@common.overlays_option
@common.templates_option
def command(
    paths: tuple[Path, ...],
    base_name: str,
    live: bool,
    dumps: tuple[Path, ...],
    context: str | None,
    kubeconfig: Path | None,
    format_: str,
    fail_on: tuple[str, ...],
    overlays: Path,
    templates: Path | None,
) -> None:
    """Compare the inventories with a commit or a cluster: which nodes drain, what restarts, how capacity changes.

    PATH is an inventory or a folder of them (default: inventories). Nothing is changed. Only --live contacts a cluster.
    It also reports which pods will be stopped, which will fit on no node afterwards, and what the agent would refuse.

    \b
    Examples:
      gpugen plan
      gpugen plan --base origin/main --format markdown
      gpugen plan --base origin/main --fail-on disruptive
      gpugen plan --base ../last-release/inventories
      gpugen plan inventories/prod.yaml --live --context prod --fail-on stranded
      gpugen plan inventories/prod.yaml --from cluster.json
    """
    if dumps and (live or context or kubeconfig):
        raise click.UsageError("--from reads a dump, so it cannot be used with --live, --context or --kubeconfig")
    failures = {}
    if live or dumps or context or kubeconfig:
        if click.get_current_context().get_parameter_source("base_name") is not click.core.ParameterSource.DEFAULT:
            raise click.UsageError("compare with --base or with a cluster, not both")
        plan, is_refused, stranded = _against_cluster(paths, dumps, context, kubeconfig, templates)
        if stranded != 0:
            failures["stranded"] = "pods will have no place" if stranded else "the pods could not be read"
        if is_refused:
            failures["refused"] = "the agent would exit with 1"
    elif only_live := sorted({*fail_on} - {"disruptive"}):
        raise click.UsageError(f"--fail-on {only_live[0]} needs --live or --from, because it depends on the cluster")
    else:
        plan = _against_base(paths, base_name, overlays, templates)
    if plan.is_disruptive:
        failures["disruptive"] = "the plan is disruptive"
    renderer = importlib.import_module(f"..review.plan.{_FORMATS[format_]}", __package__)
    output.styled(renderer.render(plan))
    if failed := next((name for name in fail_on if name in failures), None):
        raise GpugenError(f"{failures[failed]}, and --fail-on {failed} is set.")


def _against_base(paths: tuple[Path, ...], base_name: str, overlays: Path, templates: Path | None) -> "Plan":
    from ..inventory import loading, search
    from ..review.plan import base, compare

    present = [path for path in paths if base.inventories_at(path)]
    clusters = common.checked_clusters(present, _NO_PLAN)
    before = base.load(base_name, paths, overlays)
    deleted = {*before.loaded.broken, *(old.name for old in before.loaded.clusters)} - {new.name for new in clusters}
    if not (deleted or search.is_empty_fleet(paths)):
        loading.discover(paths)  # raises for a path without inventories, which is then probably misspelt
    return compare.plan(before, clusters, templates)


def _against_cluster(
    paths: tuple[Path, ...],
    dumps: tuple[Path, ...],
    context: str | None,
    kubeconfig: Path | None,
    templates: Path | None,
) -> "Forecast":
    from datetime import UTC, datetime

    from ..forecast import forecast
    from ..live import documents, observing
    from ..wording import listing

    cluster, *others = common.checked_clusters(paths, _NO_PLAN)
    if others:
        raise click.UsageError(f"name the cluster's inventory, as in `gpugen plan {cluster.path} --live`")
    # A dump is millions of values without cycles. Searching them for garbage, or freeing them, only delays the end.
    invocation = click.get_current_context()
    gc.disable()
    invocation.call_on_close(gc.enable)
    invocation.call_on_close(gc.freeze)
    source = invocation.obj = observing.source(dumps, context, kubeconfig)
    where = f"the cluster of context {source.context}" if source.context else "the cluster"
    title = f"the cluster in {listing(map(documents.name_of, dumps))}" if dumps else where
    return forecast(cluster, source, title, datetime.now(UTC), templates)
