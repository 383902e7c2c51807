"""Small pieces of English that messages share."""

from collections.abc import Iterable


def count(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def listing(words: Iterable[str], last: str = "and", most: int = 12) -> str:
    """`a, b and c`; past `most` words, the rest are counted."""
    items = list(words)
    if len(items) > most:
        items[most - 1 :] = [f"{len(items) - most + 1:,} more"]
    return f"{', '.join(items[:-1])} {last} {items[-1]}" if len(items) > 1 else "".join(items)


def closest(word: str, choices: Iterable[str], cutoff: float = 0.6) -> str | None:
    """The choice that `word` is most likely a slip for."""
    import difflib

    spellings = {choice.casefold(): choice for choice in choices}
    matches = difflib.get_close_matches(word[:200].casefold(), spellings, n=1, cutoff=cutoff)
    return spellings[matches[0]] if matches else None


def suggest(word: str, choices: Iterable[str], otherwise: str = "") -> str:
    """A cure for a word that should have been one of `choices`."""
    choices = list(choices)
    if match := closest(word, choices):
        return f"did you mean {match}?"
    return otherwise or f"use {listing(choices, 'or', most=20)}"


def quoted(text: object) -> str:
    """A user's value, short and on one line."""
    shown = str(text)
    return repr(shown if len(shown) <= 80 else shown[:77] + "...")


def printable(text: str) -> str:
    """Users' text must not steer a terminal, or break a line."""
    return "".join(character if character.isprintable() else " " for character in text)
