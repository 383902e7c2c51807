"""Inventory values that remember where they were written."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

KeyPath = tuple[Any, ...]
"""The keys and list indexes that lead to a value."""
_NOT_SETUP = frozenset({"nodes", "selector", "labels", "outOfService", "rollout"})


@dataclass(frozen=True)
class File:
    """A file and its content. Two are equal if their paths are."""

    path: Path
    content: bytes = field(default=b"", compare=False, repr=False)


class Position(NamedTuple):
    """A span of one line. Lines and columns count from 1."""

    file: File
    line: int = 1
    column: int = 1
    width: int = 1

    def __str__(self) -> str:
        return f"{self.file.path}:{self.line}:{self.column}"


class Value:
    """A YAML node: `data` is a scalar, a list of Values, a dict of Values, or None.

    Looking up a key that is not there gives an empty Value at its parent's key, so `pool["mig"].position` always
    points somewhere useful.
    """

    __slots__ = ("data", "key", "position")

    def __init__(self, data: Any, position: Position, key: Position | None = None) -> None:
        self.data = data
        self.position = position
        self.key = key or position

    def __getitem__(self, name: str) -> Value:
        found: Value | None = self.data.get(name) if isinstance(self.data, dict) else None
        return found or Value(None, self.key)

    def __contains__(self, name: str) -> bool:
        return isinstance(self.data, dict) and name in self.data

    def __iter__(self) -> Iterator[Value]:
        """Iterate over the items of a list. A single value counts as a list of one."""
        if isinstance(self.data, list):
            return iter(self.data)
        return iter(() if self.data is None else (self,))

    def at(self, path: KeyPath) -> Value:
        value = self
        for step in path:
            value = value.data[step] if isinstance(value.data, list) and isinstance(step, int) else value[step]
        return value

    def items(self) -> list[tuple[str, Value]]:
        return list(self.data.items()) if isinstance(self.data, dict) else []

    def get(self, name: str, default: Any = None) -> Any:
        """Return the plain data under a key."""
        data = self[name].plain()
        return default if data is None else data

    def plain(self) -> Any:
        """Return the same data without positions."""
        if isinstance(self.data, dict):
            return {name: value.plain() for name, value in self.data.items()}
        if isinstance(self.data, list):
            return [value.plain() for value in self.data]
        return self.data

    def replace(self, data: Any) -> Value:
        return Value(data, self.position, self.key)


class Doubts(set[tuple[str, ...]]):
    """The paths of values that were left out because of a finding.

    A check that reports something as missing looks here first, so that one mistake gives one finding.
    """

    def about(self, *path: str) -> bool:
        """Return whether anything at, above or below this path was left out."""
        return any(doubt[: len(path)] == path[: len(doubt)] for doubt in self)

    def about_setup(self, pool: str) -> bool:
        """Return whether a mistake affects the pool's GPUs, layout or taints. Its members and labels do not count."""
        relevant = Doubts(doubt for doubt in self if _NOT_SETUP.isdisjoint(doubt[2:3]))
        return relevant.about("pools", pool)
