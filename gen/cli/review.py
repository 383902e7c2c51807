"""The commands that say what an inventory, or a change to it, means."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import click

from ..text.errors import GpugenError
from ..text.wording import listing, quoted, suggest
from . import common, output

if TYPE_CHECKING:
    from ..views.plan.changes import Plan

_NO_PLAN = "There is no plan until they are fixed."
T = TypeVar("T")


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
@common.format_option("text", "markdown", "json")
@click.option(
    "--fail-on",
    multiple=True,
    type=click.Choice(["disruptive", "stranded", "refused"]),
    help="Exit with 1 if a change is disruptive, a pod would fit on no node, or the agent would refuse. Repeatable.",
)
@common.overlays_option
@common.templates_option
def plan_command(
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
    if live or dumps or context or kubeconfig:
        if click.get_current_context().get_parameter_source("base_name") is not click.core.ParameterSource.DEFAULT:
            raise click.UsageError("compare with --base or with a cluster, not both")
        plan = _against_cluster(paths, dumps, context, kubeconfig, templates)
    elif only_live := sorted({*fail_on} - {"disruptive"}):
        raise click.UsageError(f"--fail-on {only_live[0]} needs --live or --from, because it depends on the cluster")
    else:
        plan = _against_base(paths, base_name, overlays, templates)
    failures = {}
    if plan.live and plan.live.stranded != 0:
        failures["stranded"] = "pods will have no place" if plan.live.stranded else "the pods could not be read"
    if plan.live and plan.live.refusals:
        failures["refused"] = "the agent would exit with 1"
    if plan.is_disruptive:
        failures["disruptive"] = "the plan is disruptive"
    from ..views.plan import formats

    render = {"text": formats.as_text, "markdown": formats.as_markdown, "json": formats.as_json}[format_]
    output.styled(render(plan))
    if failed := next((name for name in fail_on if name in failures), None):
        raise GpugenError(f"{failures[failed]}, and --fail-on {failed} is set.")


def _against_base(paths: tuple[Path, ...], base_name: str, overlays: Path, templates: Path | None) -> Plan:
    from ..inventory import repository
    from ..observe import git
    from ..products import PRODUCTS
    from ..views.plan import compare

    present = [path for path in paths if git.inventories_at(path)]
    clusters = common.checked_clusters(present, _NO_PLAN)
    before = git.load(base_name, paths, overlays, PRODUCTS)
    deleted = {*before.loaded.broken, *(old.name for old in before.loaded.clusters)} - {new.name for new in clusters}
    if not (deleted or repository.is_empty_fleet(paths)):
        repository.discover(paths)  # raises for a path without inventories, which is then probably misspelt
    return compare.plan(before, clusters, PRODUCTS, templates)


def _against_cluster(
    paths: tuple[Path, ...],
    dumps: tuple[Path, ...],
    context: str | None,
    kubeconfig: Path | None,
    templates: Path | None,
) -> Plan:
    from datetime import UTC, datetime

    from ..observe import documents
    from ..views.plan import live

    cluster, *others = common.checked_clusters(paths, _NO_PLAN)
    if others:
        raise click.UsageError(f"name the cluster's inventory, as in `gpugen plan {cluster.path} --live`")
    source = common.open_source(dumps, context, kubeconfig)
    where = f"the cluster of context {source.context}" if source.context else "the cluster"
    title = f"the cluster in {listing(map(documents.name_of, dumps))}" if dumps else where
    return live.plan(cluster, source, title, datetime.now(UTC), templates)


@click.command("show", short_help="Draw the fleet: its pools, slices and capacity.")
@common.paths_argument
@common.format_option("text", "json", "html")
def show_command(paths: tuple[Path, ...], format_: str) -> None:
    """Draw the fleet as the inventories describe it: how each GPU is divided, what each node advertises, and totals.

    PATH is an inventory or a folder of them (default: inventories). No cluster is contacted.

    \b
    Examples:
      gpugen show
      gpugen show inventories/prod.yaml --format json
      gpugen show --format html > fleet.html
    """
    from ..views import show

    shown = show.FORMATS[format_](common.checked_clusters(paths))
    (output.styled if format_ == "text" else output.document)(shown)


@click.command("pod", short_help="Print a Pod that runs in a pool.")
@click.argument("pool")
@common.paths_argument
@click.option("--cluster", metavar="NAME", help="The cluster, if several have a pool of this name.")
@click.option("--resource", metavar="NAME", help="The resource to ask for, if the pool offers several.")
@click.option(
    "--queue", metavar="NAME", help="Submit it through this queue. Create it in one of the queue's namespaces."
)
def pod_command(
    pool: str, paths: tuple[Path, ...], cluster: str | None, resource: str | None, queue: str | None
) -> None:
    """Print a Pod with the resource, node selector and tolerations for POOL. The Pod lists its GPU and exits.

    The Pod has no namespace. PATH is an inventory or a folder of them (default: inventories). No cluster is contacted.

    \b
    Examples:
      gpugen pod notebooks | oc create -f -
      gpugen pod training --queue research | oc create -n lab -f -
      gpugen pod mixed --cluster lab --resource nvidia.com/mig-3g.40gb
    """
    from ..model import placement
    from ..render import pods

    clusters = {each.name: each for each in common.checked_clusters(paths)}
    if cluster is not None:
        clusters = {cluster: _named(clusters, cluster, "there is no cluster")}
    pools = {found.name: found for each in clusters.values() for found in each.pools}
    found = _named(pools, pool, f"{cluster} has no pool" if cluster else "there is no pool")
    owners = {name: each for name, each in clusters.items() if each.pool(pool)}
    owner = _only(owners, f"several clusters have a pool {pool}", "--cluster")
    offers = {offer.resource: offer for offer in placement.offers(found)}
    if not offers:
        raise click.UsageError(f"pool {pool} offers nothing, as its GPUs have no MIG instances")
    if resource is not None:
        offers = {resource: _named(offers, resource, f"pool {pool} does not offer")}
    offer = _only(offers, f"pool {pool} offers several resources", "--resource")
    labels: Mapping[str, str] = {}
    if queue is not None:
        from ..model.part import queue_shares

        queues = {share.queue: share.labels for share in queue_shares(owner) if share.offer == offer}
        labels = _named(queues, queue, f"{offer.resource} of pool {pool} is in no queue")
    output.result(pods.manifest(owner, offer, labels))


def _named(choices: Mapping[str, T], name: str, problem: str) -> T:
    if name not in choices:
        raise click.UsageError(f"{problem} {quoted(name)}; {suggest(name, choices) if choices else 'add one'}")
    return choices[name]


def _only(choices: Mapping[str, T], problem: str, option: str) -> T:
    if len(choices) > 1:
        raise click.UsageError(f"{problem}; add {option} with {listing(choices, 'or')}")
    return next(iter(choices.values()))
