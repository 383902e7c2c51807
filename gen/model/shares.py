"""Shares of pools, as queues and quotas state them: `{training: 75%, notebooks: all, mixed: {RESOURCE: 4}}`."""

from collections import Counter
from collections.abc import Iterable, Iterator
from fractions import Fraction
from typing import NamedTuple

from ..core.kube.names import vendor_of
from ..text import quantities
from ..text.findings import Finding, Mistake
from ..text.source import Position, Value
from ..text.wording import listing, quoted, suggest
from . import placement
from .cluster import Cluster, Pool
from .placement import Offer


class Share(NamedTuple):
    """A number of devices of one resource of one pool."""

    offer: Offer
    amount: int
    source: Value

    @property
    def is_relative(self) -> bool:
        return isinstance(self.source.data, str)

    def out_of(self, total: int) -> int:
        """Return what the amount would be if the pool offered `total` devices."""
        return int(total * _fraction(self.source.data)) if self.is_relative else self.amount


def read(cluster: Cluster, pools: Value) -> list[Share]:
    """Return the shares by pool and resource, without those that have a mistake."""
    return [each for each in _shares_or_findings(cluster, pools) if isinstance(each, Share)]


def mistakes(cluster: Cluster, pools: Value, item: tuple[str, str]) -> Iterator[Finding]:
    """Yield the findings about these shares. `item` is the queue or quota that they belong to."""
    for each in _shares_or_findings(cluster, pools):
        if isinstance(each, Finding):
            yield each
        elif not each.amount and each.is_relative and each.offer.total and _fraction(each.source.data):
            offer = each.offer
            message = f"{each.source.data} of {offer.counted(offer.total or 0)} in pool {offer.pool.name} rounds to 0"
            yield Finding("empty-share", each.source.position, message, "give a count", pool=offer.pool.name, item=item)


def are_sound(cluster: Cluster, pools: Value) -> bool:
    """Return whether all the shares could be read. Only then may a check conclude that one is absent."""
    read = list(_shares_or_findings(cluster, pools))
    counted = {each.offer.pool.name for each in read if isinstance(each, Share)}
    return all(isinstance(each, Share) for each in read) and counted == dict(pools.items()).keys()


def by_resource(shares: Iterable[Share]) -> Counter[str]:
    sums: Counter[str] = Counter()
    for share in shares:
        sums[share.offer.resource] += share.amount
    return sums


def is_gpu(name: str) -> bool:
    """Return whether this names a GPU resource, with or without `requests.` or `limits.`."""
    return bool(vendor_of(name.removeprefix("requests.").removeprefix("limits.")))


def non_gpu_mistakes(entry: Value, key: str) -> Iterator[Finding]:
    """Check the `cpu` and `memory` of a queue or a quota, and its further resources, which are under `key`."""
    own = [(name, entry[name]) for name in ("cpu", "memory") if name in entry]
    for name, value in [*entry[key].items(), *own]:
        if is_gpu(name):
            yield Finding("invalid-share", value.key, f"{name} is a GPU resource", "give its pool a share in `pools`")
        elif form := quantities.expected_form(name, value.data):
            yield Finding("schema", value.position, f"`{name}` cannot be {quoted(value.data)}", f"write {form}")


def unknown_pool(cluster: Cluster, name: str, position: Position) -> Iterator[Finding]:
    known = [pool.name for pool in cluster.pools]
    if name not in known and not cluster.doubts.about("pools", name):
        cure = suggest(name, known) if known else "add the pool"
        yield Finding("unknown-pool", position, f"there is no pool {quoted(name)}", cure)


def unknown_resource(pool: Pool, name: str, position: Position) -> Mistake:
    if not pool.resources:
        return Mistake("unknown-resource", position, f"pool {pool.name} offers nothing", "give its GPUs MIG instances")
    message = f"pool {pool.name} does not offer {quoted(name)}"
    return Mistake("unknown-resource", position, message, suggest(name, pool.resources))


def sound_pool(cluster: Cluster, name: str) -> Pool | None:
    """Return the pool, unless there is none or a mistake has left its resources unknown."""
    pool = cluster.pool(name)
    return pool if pool and cluster.knows_devices_of(pool) else None


def _shares_or_findings(cluster: Cluster, pools: Value) -> Iterator[Share | Finding]:
    """Yield each share, or the finding that says why it cannot be worked out."""
    for name, value in sorted(pools.items()):
        if pool := sound_pool(cluster, name):
            yield from _of_pool(pool, value, is_counted=not cluster.doubts.about("pools", name))
        else:
            yield from unknown_pool(cluster, name, value.key)


def _of_pool(pool: Pool, value: Value, *, is_counted: bool) -> Iterator[Share | Finding]:
    """Yield the shares of one pool. `is_counted` is false if a mistake has left its number of nodes in doubt."""
    offers = {offer.resource: offer for offer in placement.offers(pool)}
    if not offers:
        yield unknown_resource(pool, "", value.key).finding
        return
    if isinstance(value.data, int) and value.data and len(offers) > 1:
        message = f"pool {pool.name} offers {listing(offers)}, so {value.data} could mean any of them"
        cure = f"write {{{next(iter(offers))}: {value.data}}}, or a percentage of each"
        yield Finding("invalid-share", value.position, message, cure)
        return
    amounts = value.data if isinstance(value.data, dict) else dict.fromkeys(offers, value)
    for resource, stated in sorted(amounts.items()):
        offer = offers.get(resource)
        if not offer:
            yield unknown_resource(pool, resource, stated.key).finding
        elif isinstance(stated.data, int):
            yield Share(offer, stated.data, stated)
        elif not is_counted:
            continue
        elif offer.total is None:
            message = f"cannot work out {stated.data} of pool {pool.name}, because its size is unknown"
            yield Finding("invalid-share", stated.position, message, "give the pool `expectedNodes`, or write a count")
        else:
            yield Share(offer, int(offer.total * _fraction(stated.data)), stated)


def _fraction(text: str) -> Fraction:
    return Fraction(1) if text == "all" else Fraction(text.removesuffix("%")) / 100
