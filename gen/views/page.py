"""The fleet as one HTML page that needs no other file and no network."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from fractions import Fraction

import jinja2

from ..model import placement
from ..model.capacity import Capacity
from ..model.cluster import Cluster, Pool
from ..render import pods
from ..render.templates import BUILT_IN
from ..text import hosts
from ..text.wording import count, pairs
from . import pictures
from . import show as phrases

# More clusters than this, in the fleet or under a filter, start as one line each.
_MOST_OPEN = 6


def environment() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.FileSystemLoader(BUILT_IN / "review"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )


def as_html(clusters: Sequence[Cluster]) -> str:
    pages = environment()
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
    pages.globals.update(phrases=phrases, pairs=pairs, keywords=_keywords, pod=pods.manifest)
    return pages.get_template("fleet.html.j2").render(
        clusters=clusters, total=Capacity.of_fleet(clusters), most_open=_MOST_OPEN
    )


def _keywords(pool: Pool, reaching: Mapping[str, list[str]]) -> list[str]:
    """Return the words by which the filter finds a pool. Node names are spelt out, as a range hides most of them."""
    return [
        *(pool.name, pool.vendor, pool.gpu.name, phrases.layout(pool)),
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
