"""The fleet and its capacity: in a terminal, as JSON, and as one HTML page that needs no other file and no network."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction

import jinja2
from rich.console import RenderableType
from rich.text import Text

from ..core.kube.taints import Taint
from ..model import placement
from ..model.capacity import Capacity
from ..model.cluster import Cluster, Pool
from ..render import pods
from ..render.templates import BUILT_IN
from ..text import hosts
from ..text.wording import count, pairs
from . import pictures, terminal
from .part import Lines, Listing, Part

_MOST_OPEN = 6
"""On the page, more clusters than this, in the fleet or under a filter, start as one line each."""


def platform(cluster: Cluster) -> str:
    return f"OpenShift {cluster.release}" if cluster.release else "Kubernetes"


def hardware(pool: Pool) -> str:
    gpus = f"{pool.gpus_per_node} x {pool.gpu.name}"
    if pool.node_count is None:
        return f"any number of nodes with {gpus}"
    bound = "" if pool.is_listed else "about " if "expectedNodes" in pool.source else "up to "
    return f"{bound}{count(pool.node_count, 'node')} with {gpus}"


def machine_sets(pool: Pool) -> list[str]:
    limits = pool.source.get("autoscale")
    return [f"{name} ({limits['min']} to {limits['max']})" if limits else name for name in pool.machine_sets]


def layout(pool: Pool) -> str:
    """Return how the GPUs are divided and shared."""
    if pool.mig:
        divided = f"MIG {pool.gpu.stock_name(pool.mig.uniform) or 'custom'}"
    else:
        divided = "whole GPUs" if pool.is_whole else str(pool.partition)
    shared = f", {pool.sharing}" if pool.sharing else ""
    return divided + shared + (", set up by others" if pool.describe_only else "")


def listings(cluster: Cluster) -> dict[str, Listing]:
    """Return the cluster's queues, profiles and other listings by caption. Only products in use are loaded."""
    used = cluster.products.parts("review", Part, cluster.sections)
    found = {cluster.products[name].listing: part.listing(cluster) for name, part in used.items() if part.listing}
    return {product.listing: Listing({}, []) for product in cluster.products if product.listing} | found


def leading_to(listed: Mapping[str, Listing], pool: Pool) -> dict[str, list[str]]:
    """Return the names of the queues, profiles and so on that use the pool, by the caption of their listing."""
    return {key: [row["name"] for row in rows if pool.name in row["pools"]] for key, (_, rows) in listed.items()}


def lines(value: object) -> list[str]:
    """Return a field of a listing's row as lines of text."""
    return value if isinstance(value, Lines) else [_text(value)]


def _text(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list | tuple):
        return ", ".join(map(_text, value))
    if isinstance(value, int):
        return f"{value:,}"
    return "" if value is None else str(value)


def selected(pool: Pool) -> list[str]:
    return pairs(placement.node_selector(pool))


def tolerated(pool: Pool) -> list[str]:
    return [str(Taint.from_json(each)) for each in placement.tolerations(pool)]


def as_text(clusters: Sequence[Cluster]) -> str:
    return terminal.render([*(block for cluster in clusters for block in _cluster(cluster)), *_totals(clusters)])


def _cluster(cluster: Cluster) -> Iterator[RenderableType]:
    yield Text.assemble((cluster.name, "bold underline"), f"  {platform(cluster)}: {Capacity.of(cluster.pools)}")
    yield ""
    listed = listings(cluster)
    for pool in cluster.pools:
        reaching = {key: ", ".join(names) for key, names in leading_to(listed, pool).items()}
        yield Text.assemble("  ", (pool.name, "bold"), "  ", terminal.plain(hardware(pool)))
        yield terminal.fields({**_pool(pool), **reaching}, indent=4)
        yield ""
    for headings, rows in listed.values():
        if rows:
            yield terminal.table(headings.values(), ([lines(row[key]) for key in headings] for row in rows))
            yield ""


def _pool(pool: Pool) -> dict[str, terminal.Cell]:
    labels, taints = ("labels", "taints") if pool.has_agent else ("you label", "you taint")
    return {
        **{caption: pictures.bar(picture) for caption, picture in pictures.captioned(pictures.of_node(pool))},
        "layout": layout(pool),
        "driver": pool.driver.version if pool.driver else "",
        "each node": [f"{name}: {number:,}" for name, number in pool.resources.items()] or "nothing",
        "nodes": ", ".join(hosts.fold(pool.nodes)),
        "in repair": ", ".join(hosts.fold(pool.out_of_service)),
        "selector": ", ".join(pairs(pool.selector)),
        "sets": ", ".join(machine_sets(pool)),
        labels: ", ".join(pairs(pool.user_labels if pool.has_agent else pool.labels)),
        taints: Text(", ").join(Text(str(taint), "red" if taint.evicts else "yellow") for taint in pool.taints),
        "pods ask": [f"{offer.resource} ({offer.device})" for offer in placement.offers(pool)],
        "  select": ", ".join(selected(pool)),
        "  tolerate": ", ".join(tolerated(pool)),
    }


def _totals(clusters: Sequence[Cluster]) -> Iterator[RenderableType]:
    capacity = Capacity.of_fleet(clusters)
    yield Text.assemble(("Total", "bold underline"), f"  {count(len(clusters), 'cluster')}: {capacity}")
    if capacity.devices:
        yield ""
        yield terminal.table(("GPU", "Size", ">Devices"), ((*kind, n) for kind, n in capacity.devices.items()))
        yield ""
        yield terminal.table(("Resource", ">Advertised"), capacity.resources.items())


def as_json(clusters: Sequence[Cluster]) -> str:
    fleet = {
        "clusters": [_cluster_fields(cluster) for cluster in clusters],
        "totals": _total_fields(Capacity.of_fleet(clusters)),
    }
    return json.dumps(fleet, indent=2) + "\n"


def _cluster_fields(cluster: Cluster) -> dict[str, object]:
    listed = listings(cluster)
    return {
        "name": cluster.name,
        "openshift": cluster.release,
        "agent": cluster.has_agent,
        "pools": [_pool_fields(pool) | leading_to(listed, pool) for pool in cluster.pools],
        **{key: listing.rows for key, listing in listed.items()},
        "totals": _total_fields(Capacity.of(cluster.pools)),
    }


def _pool_fields(pool: Pool) -> dict[str, object]:
    return {
        "name": pool.name,
        "gpu": pool.gpu.name,
        "gpusPerNode": pool.gpus_per_node,
        "nodes": pool.nodes,
        "outOfService": pool.out_of_service,
        "selector": pool.selector,
        "machineSets": pool.machine_sets,
        "autoscale": pool.source.get("autoscale"),
        "describeOnly": pool.describe_only,
        "nodeCount": pool.node_count,
        "labels": pool.labels,
        "taints": [taint.to_json() for taint in pool.taints],
        "resources": pool.resources,
        "devices": pool.sizes,
        "sharing": pool.sharing and {"method": pool.sharing.method, "replicas": pool.sharing.replicas},
        "driver": pool.driver and pool.driver.version,
        "pod": {
            "resources": {offer.resource: offer.device for offer in placement.offers(pool)},
            "nodeSelector": placement.node_selector(pool),
            "tolerations": placement.tolerations(pool),
        },
    }


def _total_fields(capacity: Capacity) -> dict[str, object]:
    return {
        "nodes": capacity.nodes,
        "gpus": capacity.gpus,
        "resources": capacity.resources,
        "devices": [device._asdict() | {"count": number} for device, number in capacity.devices.items()],
        "uncountedPools": capacity.uncounted_pools,
    }


def html_templates() -> jinja2.Environment:
    """Return the templates of the fleet's page and of the usage report's, which share their styles."""
    return jinja2.Environment(
        loader=jinja2.FileSystemLoader(BUILT_IN / "review"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )


def as_html(clusters: Sequence[Cluster]) -> str:
    pages = html_templates()
    pages.filters.update(
        capacity=Capacity.of,
        counted=count,
        folded=hosts.fold,
        gpu_pictures=pictures.of_node,
        grouped="{:,}".format,
        offers=placement.offers,
        percent=lambda share, decimals=2: f"{float(share):.{decimals}%}",
        shares=_shares,
    )
    phrases = platform, hardware, machine_sets, layout, listings, leading_to, lines, selected, tolerated
    pages.globals["phrases"] = {phrase.__name__: phrase for phrase in phrases}
    pages.globals.update(pairs=pairs, keywords=_keywords, pod=pods.manifest)
    return pages.get_template("fleet.html.j2").render(
        clusters=clusters, total=Capacity.of_fleet(clusters), most_open=_MOST_OPEN
    )


def _keywords(pool: Pool, reaching: Mapping[str, list[str]]) -> list[str]:
    """Return the words by which the filter finds a pool. Node names are spelt out, as a range hides most of them."""
    return [
        *(pool.name, pool.vendor, pool.gpu.name, layout(pool)),
        *pool.sizes,
        *pool.resources,
        *pool.nodes,
        *pool.machine_sets,
        *pairs(pool.selector),
        *pairs(pool.user_labels),
        *map(str, pool.taints),
        *(name for names in reaching.values() for name in names),
    ]


def _shares(pools: Sequence[Pool]) -> dict[str, Fraction]:
    """Return the fraction of these pools' GPUs that each kind of piece takes."""
    gpus: defaultdict[str, Fraction] = defaultdict(Fraction)
    for pool in pools:
        for picture in pictures.of_node(pool):
            for piece in picture:
                gpus[piece.kind] += piece.share * (pool.node_count or 0)
    kinds = sorted(gpus, key=lambda kind: (kind == "leftover", kind))
    return {kind: gpus[kind] / sum(gpus.values()) for kind in kinds if gpus[kind]}


FORMATS = {"text": as_text, "json": as_json, "html": as_html}
