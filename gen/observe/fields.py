"""Typed access to a parsed document: a field of the wrong shape is an error that says where it is."""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from ..text.wording import printable
from .documents import BadInput, Located

_NUMBER = re.compile(r"([0-9]{1,18})([kM]?)")
_SCALES = {"": 1, "k": 1000, "M": 1_000_000}


Shape = type[str] | list["Shape"] | dict[str, "Shape"]
"""Text, a list of one shape, or the shapes of a mapping's keys. `*` is any key, and `name!` one that must be there."""
TEXTS: Shape = {"*": str}


@functools.lru_cache
def number(text: str) -> int | None:
    """Return a count as Kubernetes writes it, such as `1k` for 1000. None for anything else."""
    match = _NUMBER.fullmatch(text)
    return int(match[1]) * _SCALES[match[2]] if match else None


class Field:
    """A value, or the absence of one. What is absent reads as empty."""

    __slots__ = ("data", "file", "line", "path")

    def __init__(self, data: Any, file: str, path: str = "", line: int | None = None) -> None:
        self.data, self.file, self.path = data, file, path
        self.line = data.line if isinstance(data, Located) else line

    def __bool__(self) -> bool:
        return bool(self.data)

    def __getitem__(self, key: str) -> Field:
        return Field(self._mapping().get(key), self.file, f"{self.path}.{key}", self.line)

    def __iter__(self) -> Iterator[Field]:
        if not isinstance(self.data, list | None):
            raise self.error("should be a list")
        for index, item in enumerate(self.data or ()):
            yield Field(item, self.file, f"{self.path}[{index}]", self.line)

    def at(self, dotted: str) -> Field:
        return functools.reduce(Field.__getitem__, dotted.split("."), self)

    def items(self) -> list[tuple[str, Field]]:
        return [(key, self[key]) for key in self._mapping()]

    @property
    def text(self) -> str:
        if isinstance(self.data, str):
            return str(self.data)
        if isinstance(self.data, list | dict):
            raise self.error("should be text")
        return "" if self.data is None else str(self.data).lower()

    @property
    def texts(self) -> dict[str, str]:
        mapping = self._mapping()
        if _are_plain_texts(mapping):
            return dict(mapping)
        return {key: self[key].text for key in mapping}

    @property
    def flag(self) -> bool:
        return self.text.lower() in ("true", "yes", "on")

    @property
    def count(self) -> int:
        if (found := number(self.text)) is None:
            raise self.error("should be a whole number")
        return found

    @property
    def time(self) -> str:
        """The text of a time that states its zone, or nothing."""
        with contextlib.suppress(ValueError):
            if not self.text or datetime.fromisoformat(self.text).tzinfo:
                return self.text
        raise self.error("should be a time such as 2026-01-31T12:00:00Z")

    def shaped(self, shape: Shape) -> Any:
        """Return the value as plain data. The parts that `shape` names are checked, and dropped if they are null."""
        try:
            return _shaped(self.data, shape)
        except _Misshapen as mistake:
            found = self
            for step in mistake.steps:
                found = found[step] if isinstance(step, str) else list(found)[step]
            raise found.error(mistake.problem) from None

    def error(self, problem: str, cure: str = "Correct it, or save it from the cluster again.") -> BadInput:
        place = f"{self.file}:{self.line}" if self.line else self.file
        return BadInput(printable(f"{place}: {self.path.lstrip('.') or 'this document'} {problem}. {cure}"))

    def _mapping(self) -> dict[str, Any]:
        if isinstance(self.data, dict):
            return self.data
        if self.data is not None:
            raise self.error("should be a mapping")
        return {}


class _Misshapen(Exception):
    def __init__(self, problem: str, *steps: str | int) -> None:
        self.problem, self.steps = problem, steps


def _shaped(value: Any, shape: Shape, step: str | int | None = None) -> Any:
    """Check a value without making a Field of each part, which would take seconds on a cluster's pods."""
    try:
        if isinstance(shape, dict):
            if not isinstance(value, dict):
                raise _Misshapen("should be a mapping")
            if shape is TEXTS and _are_plain_texts(value):
                return dict(value)
            return _shaped_mapping(value, dict.fromkeys(value, shape["*"]) if "*" in shape else shape)
        if isinstance(shape, list):
            if not isinstance(value, list):
                raise _Misshapen("should be a list")
            return [_shaped(item, shape[0], index) for index, item in enumerate(value)]
        if isinstance(value, list | dict):
            raise _Misshapen("should be text")
        return Field(value, "").text
    except _Misshapen as mistake:
        mistake.steps = mistake.steps if step is None else (step, *mistake.steps)
        raise


def _shaped_mapping(value: dict[str, Any], shapes: dict[str, Shape]) -> dict[str, Any]:
    result = dict(value)
    for name, shape in shapes.items():
        key = name.removesuffix("!")
        if (item := value.get(key)) is None:
            if key != name:
                raise _Misshapen("is missing", key)
            result.pop(key, None)
        elif shape is not str or type(item) is not str:
            result[key] = _shaped(item, shape, key)
    return result


def _are_plain_texts(mapping: dict[str, Any]) -> bool:
    """Return whether no value needs converting. That is the rule, and a cluster's labels run to a million."""
    return {*map(type, mapping.values())} <= {str}
