"""The fleet in a terminal."""

from collections.abc import Iterator, Sequence

from rich.console import RenderableType
from rich.text import Text

from ... import hosts, placement
from ...model import Cluster, Pool
from ...wording import count, pairs
from .. import pictures, terminal
from . import phrases
from .capacity import Capacity


def render(clusters: Sequence[Cluster]) -> str:
    return terminal.render([*(block for cluster in clusters for block in _cluster(cluster)), *_totals(clusters)])


def _cluster(cluster: Cluster) -> Iterator[RenderableType]:
    yield Text.assemble(
        (cluster.name, "bold underline"), f"  {phrases.platform(cluster)}: {Capacity.of(cluster.pools)}"
    )
    yield ""
    listed = phrases.listings(cluster)
    for pool in cluster.pools:
        reaching = ((key, ", ".join(names)) for key, names in phrases.reaching(listed, pool).items())
        yield Text.assemble("  ", (pool.name, "bold"), "  ", terminal.plain(phrases.hardware(pool)))
        yield terminal.fields([*_pool(pool), *reaching], indent=4)
        yield ""
    for headings, rows in listed.values():
        if rows:
            yield terminal.table(headings.values(), ([_cell(row[key]) for key in headings] for row in rows))
            yield ""


def _cell(value: object) -> Text:
    return Text("\n").join(map(terminal.plain, phrases.lines(value)))


def _pool(pool: Pool) -> Iterator[tuple[str, str | Text]]:
    for caption, picture in pictures.captioned(pictures.of_node(pool)):
        yield caption, terminal.bar(picture)
    yield "layout", phrases.layout(pool)
    yield "each node", Text("\n".join(f"{name}: {number:,}" for name, number in pool.resources.items()) or "nothing")
    yield "nodes", ", ".join(hosts.fold(pool.nodes))
    yield "in repair", ", ".join(hosts.fold(pool.out_of_service))
    yield "selector", ", ".join(pairs(pool.selector))
    yield "sets", ", ".join(phrases.machine_sets(pool))
    yield "labels", ", ".join(pairs(pool.user_labels))
    yield "taints", Text(", ").join(Text(str(taint), "red" if taint.evicts else "yellow") for taint in pool.taints)
    yield "pods ask", Text("\n".join(f"{offer.resource} ({offer.device})" for offer in placement.offers(pool)))
    yield "  select", ", ".join(phrases.selected(pool))
    yield "  tolerate", ", ".join(phrases.tolerated(pool))


def _totals(clusters: Sequence[Cluster]) -> Iterator[RenderableType]:
    capacity = Capacity.of_fleet(clusters)
    yield Text.assemble(("Total", "bold underline"), f"  {count(len(clusters), 'cluster')}: {capacity}")
    if capacity.devices:
        yield ""
        yield terminal.table(("GPU", "Size", ">Devices"), ((*kind, f"{n:,}") for kind, n in capacity.devices.items()))
        yield ""
        yield terminal.table(("Resource", ">Advertised"), ((name, f"{n:,}") for name, n in capacity.resources.items()))
