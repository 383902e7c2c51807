"""Pieces of English that import's notes and verify's findings share."""

from collections.abc import Mapping, Sequence

from .. import hosts
from ..wording import listing

_LONGEST = 200


def node_names(names: Sequence[str]) -> str:
    """All of them as ranges; the first few, if even that would bury the message."""
    folded = listing(hosts.fold(names), most=len(names) or 1)
    return folded if len(folded) <= _LONGEST else listing(sorted(names, key=hosts.natural), most=4)


def against(offered: Mapping[str, int], wanted: Mapping[str, int]) -> str:
    """The resources that differ, as in `63 of 64 amd.com/gpu`."""
    counts = {name: (offered.get(name, 0), wanted.get(name, 0)) for name in sorted({*offered, *wanted})}
    return listing(
        f"{found} of {due} {name}" if found < due else f"{found} {name} in place of {due or 'none'}"
        for name, (found, due) in counts.items()
        if found != due
    )
