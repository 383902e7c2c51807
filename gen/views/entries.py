"""Describes a product's named entries, such as queues, for `plan` and `show`."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ..analysis.state import State
from ..model.cluster import Cluster
from ..model.shares import Share
from ..text.wording import listing
from .part import Lines
from .plan import settings
from .plan.changes import Change, Kind

_Edit = tuple[str, tuple[str, ...]]
"""A phrase and its details."""


class Entry(NamedTuple):
    words: str
    """What it gives its users."""
    stated: Mapping[str, Any]
    """Its keys in the inventory, which are compared one by one."""
    shares: Sequence[Share] = ()
    if_removed: str = ""
    """The warning to show when it is removed."""


def changes(
    noun: str, topic: str, entries: Callable[[Cluster], Mapping[str, Entry]], before: State, after: State
) -> Iterator[Change]:
    """Yield the additions, edits and removals among a product's entries. `topic` is their heading in the plan."""
    if not after.cluster or (before.files and not before.cluster):
        return  # without the earlier inventory, every entry would seem new
    olds, news = entries(before.cluster) if before.cluster else {}, entries(after.cluster)
    for name, new in news.items():
        if name in olds:
            for phrase, details in _edits(olds[name], new):
                yield Change(Kind.USERS, f"{noun.capitalize()} {name}: {phrase}", details, topic=topic)
        else:
            details = tuple(map(_described, new.shares)) if len(new.shares) > 1 else ()
            yield Change(Kind.USERS, f"Add {noun} {name}: {new.words}", details, topic=topic)
    for name, old in olds.items():
        if name not in news and old.if_removed:
            yield Change(Kind.ATTENTION, f"Remove {noun} {name}", (old.if_removed,))
        elif name not in news:
            yield Change(Kind.USERS, f"Remove {noun} {name}", topic=topic)


def _edits(old: Entry, new: Entry) -> list[_Edit]:
    """Return how the entry changes: first what it gives, then its keys."""
    found = list(_differences(old.shares, new.shares))
    if not (old.shares or new.shares) and old.words != new.words:
        found.append((f"{old.words} -> {new.words}", ()))
    # If the amounts have been reported, do not also report the edit to `pools` that caused them.
    ignored = {"pools": None} if found else {}
    phrases = settings.differences(_flat({**old.stated, **ignored}), _flat({**new.stated, **ignored}))
    return found + [(phrase, ()) for phrase in phrases]


def in_words(shares: Sequence[Share]) -> str:
    """Return a short phrase for the shares. With several, it names only their pools."""
    if len(shares) <= 1:
        return _described(shares[0]) if shares else "no GPUs"
    pools = dict.fromkeys(share.offer.pool.name for share in shares)
    return f"shares of {'pool' if len(pools) == 1 else 'pools'} {listing(pools, most=6)}"


def quota_fields(shares: Sequence[Share], others: Mapping[str, str]) -> dict[str, object]:
    """Return the fields that `show` gives a queue or a quota. `others` are its amounts of resources besides GPUs."""
    figures: dict[str, dict[str, int]] = {}
    for offer, amount, _ in shares:
        figures.setdefault(offer.pool.name, {})[offer.resource] = amount
    gpus = [_described(share) for share in shares] or ["no GPUs"]
    gets = Lines([*gpus, *(f"{name} {amount}" for name, amount in sorted(others.items()))])
    return {"gets": gets, "pools": list(figures), "quota": figures}


def _described(share: Share) -> str:
    return f"{share.offer.counted(share.amount)} {_place(share)}"


def _place(share: Share) -> str:
    pool = share.offer.pool
    return f"of pool {pool.name}" + (f" ({share.offer.resource})" if len(pool.resources) > 1 else "")


def _differences(before: Sequence[Share], after: Sequence[Share]) -> Iterator[_Edit]:
    """Yield an edit for each share whose amount or device changes."""
    olds, news = ({_place(share): share for share in side} for side in (before, after))
    for place, share in (olds | news).items():
        old, new = olds.get(place), news.get(place)
        if not (old and new):
            yield f"{'gains' if new else 'loses'} {_described(share)}", ()
            continue
        was, now = (f"{each.offer.device} ({each.offer.resource})" for each in (old, new))
        if (old.amount, was) == (new.amount, now):
            continue
        end = f"{new.offer.counted(new.amount)} {place}"
        if old.offer.noun != new.offer.noun:
            phrase = f"{old.offer.counted(old.amount)} -> {end}"
        elif old.amount != new.amount:
            phrase = f"{old.amount:,} -> {end}"
        else:
            phrase = f"other devices for its {end}"
        details = (f"{was} -> {now}", "The quota changes with the sync, and the nodes follow one by one.")
        yield phrase, details if was != now else ()


def _flat(mapping: Mapping[str, Any], prefix: str = "") -> dict[str, settings.Setting]:
    found: dict[str, settings.Setting] = {}
    for key, value in mapping.items():
        if isinstance(value, dict):
            found |= _flat(value, f"{prefix}{key}.")
        else:
            found[prefix + key] = listing(map(str, value), most=len(value)) if isinstance(value, list) else value
    return found
