"""Small pieces of English that messages share, and the grouping of things that one message is about."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import timedelta
from typing import TypeVar

from . import hosts

T = TypeVar("T")
K = TypeVar("K")
_LONGEST = 200


def count(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def listing(words: Iterable[str], last: str = "and", most: int = 12) -> str:
    """Return `a, b and c`. A list of more than `most` words ends with a count, such as `and 3 more`."""
    items = list(words)
    if len(items) > most:
        items[most - 1 :] = [f"{len(items) - most + 1:,} more"]
    return f"{', '.join(items[:-1])} {last} {items[-1]}" if len(items) > 1 else "".join(items)


def closest(word: str, choices: Iterable[str], cutoff: float = 0.6) -> str | None:
    """Return the choice that `word` is most likely a misspelling of, or None."""
    import difflib

    spellings = {choice.casefold(): choice for choice in choices}
    matches = difflib.get_close_matches(word[:200].casefold(), spellings, n=1, cutoff=cutoff)
    return spellings[matches[0]] if matches else None


def suggest(word: str, choices: Iterable[str], otherwise: str = "") -> str:
    """Return the help for a word that is not among `choices`: the closest one, or else a list of them."""
    choices = list(choices)
    if match := closest(word, choices):
        return f"did you mean {match}?"
    return otherwise or f"use {listing(choices, 'or', most=20)}"


def pairs(labels: Mapping[str, str] | None) -> list[str]:
    """Return each label as `key=value`."""
    return [f"{key}={value}" for key, value in (labels or {}).items()]


def quoted(text: object) -> str:
    """Return a user's value in quotes, on one line and cut to 80 characters."""
    shown = str(text)
    return repr(shown if len(shown) <= 80 else shown[:77] + "...")


def printable(text: str) -> str:
    """Replace control characters with spaces, so that users' text cannot control a terminal or break a line."""
    return "".join(character if character.isprintable() else " " for character in text)


def node_names(names: Sequence[str]) -> str:
    """Return the names as ranges, or only the first few if that would be too long."""
    folded = listing(hosts.fold(names), most=len(names) or 1)
    return folded if len(folded) <= _LONGEST else listing(sorted(names, key=hosts.natural), most=4)


def against(offered: Mapping[str, int], wanted: Mapping[str, int]) -> str:
    """Return the resources that differ, as in `63 of 64 amd.com/gpu`."""
    counts = {name: (offered.get(name, 0), wanted.get(name, 0)) for name in sorted({*offered, *wanted})}
    return listing(
        f"{found} of {due} {name}" if found < due else f"{found} {name} in place of {due or 'none'}"
        for name, (found, due) in counts.items()
        if found != due
    )


def qualified(namespace: str, name: str) -> str:
    return f"{namespace}/{name}" if namespace else name


def span(length: timedelta) -> str:
    """Return `20s`, `12m`, `9h 58m` or, from two days on, `3d 4h`. Clocks differ, so a negative length is `0s`."""
    minutes, seconds = divmod(max(0, int(length.total_seconds())), 60)
    hours, minutes = divmod(minutes, 60)
    if hours >= 48:
        return f"{hours // 24}d {hours % 24}h"
    if hours:
        return f"{hours}h {minutes}m"
    return f"{minutes}m" if minutes else f"{seconds}s"


def capitalised(text: str) -> str:
    """Return the text with a capital first letter. Unlike `str.capitalize`, leave the rest as it is."""
    return text[:1].upper() + text[1:]


def grouped(things: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    """Return the things by their key, both in the order in which they come."""
    groups: dict[K, list[T]] = {}
    for thing in things:
        groups.setdefault(key(thing), []).append(thing)
    return groups


def largest_first(things: Iterable[T], key: Callable[[T], K]) -> list[list[T]]:
    return sorted(grouped(things, key).values(), key=len, reverse=True)
