from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TypeVar

import click

from ..wording import listing, quoted, suggest
from . import common, output

T = TypeVar("T")


@click.command("pod", short_help="Print a Pod that runs in a pool.")
@click.argument("pool")
@common.paths_argument
@click.option("--cluster", metavar="NAME", help="The cluster, if several have a pool of this name.")
@click.option("--resource", metavar="NAME", help="The resource to ask for, if the pool offers several.")
def command(pool: str, paths: tuple[Path, ...], cluster: str | None, resource: str | None) -> None:
    """Print a Pod with the resource, node selector and tolerations for POOL. The Pod lists its GPU and exits.

    The Pod has no namespace. PATH is an inventory or a folder of them (default: inventories). No cluster is contacted.

    \b
    Examples:
      gpugen pod notebooks | oc create -f -
      gpugen pod mixed --cluster lab --resource nvidia.com/mig-3g.40gb
    """
    from .. import placement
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
    output.result(pods.manifest(owner, _only(offers, f"pool {pool} offers several resources", "--resource")))


def _named(choices: Mapping[str, T], name: str, problem: str) -> T:
    if name not in choices:
        raise click.UsageError(f"{problem} {quoted(name)}; {suggest(name, choices) if choices else 'add one'}")
    return choices[name]


def _only(choices: Mapping[str, T], problem: str, option: str) -> T:
    if len(choices) > 1:
        raise click.UsageError(f"{problem}; add {option} with {listing(choices, 'or')}")
    return next(iter(choices.values()))
