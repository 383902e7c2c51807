"""What a sync does to queues, quotas and the other objects that products render, in the plan against a cluster."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from ...analysis import rendered
from ...analysis.rendered import Pair
from ...model.cluster import Cluster
from ...observe.cluster import Source
from ...render.templates import Templates
from ...text.wording import listing
from .changes import Change, Kind

_TOPIC = "objects"
_MOST_FIELDS = 8


def read(cluster: Cluster, source: Source, templates: Path | None) -> tuple[list[Pair], set[str]]:
    """Return each object beside the cluster's, and the kinds that are unknown."""
    found = source.read(kind.ref for product in cluster.products for kind in product.managed)
    live = (each for answer in found.values() for each in answer or ())
    unread = {ref.kind for ref, answer in found.items() if answer is None}
    return list(rendered.pairs(cluster, live, Templates(templates))), unread


def changes(pairs: Sequence[Pair], unread: Collection[str]) -> Iterator[Change]:
    """Yield each object that is created, rewritten, pruned or left behind. `unread` are the kinds that are unknown."""
    for pair in pairs:
        if not pair.live and pair.kind.name not in unread:
            yield Change(Kind.USERS, f"Create {pair}", topic=_TOPIC)
        elif differences := pair.differences():
            details = [f"{path}: {live or 'not set'} -> {wanted or 'not set'}" for path, live, wanted in differences]
            if rest := details[_MOST_FIELDS + 1 :]:
                details[_MOST_FIELDS:] = [f"and {len(rest) + 1:,} more fields"]
            yield Change(Kind.USERS, f"Rewrite {pair}", tuple(details), topic=_TOPIC)
        elif not pair.wanted and pair.kind.is_kept and not _is_pruned_last(pair):
            detail = f"It has left the inventory, and no sync prunes it. Once nothing uses it, run `{pair.deletion}`."
            yield Change(Kind.ATTENTION, f"Leave {pair} behind", (detail,))
        elif not pair.wanted:
            yield Change(Kind.ATTENTION, f"Prune {pair}")


def _is_pruned_last(pair: Pair) -> bool:
    annotations = pair.live.manifest.at("metadata.annotations").texts if pair.live else {}
    return "PruneLast=true" in annotations.get("argocd.argoproj.io/sync-options", "")


def notes(pairs: Sequence[Pair], unread: Collection[str], cause: str) -> Iterator[str]:
    if kinds := sorted({pair.kind.name for pair in pairs if not pair.live and pair.kind.name in unread}):
        yield f"{cause} objects of kind {listing(kinds, 'or')}, so the rendered ones were not compared."
