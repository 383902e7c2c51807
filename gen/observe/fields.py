"""Typed access to a parsed document: a field of the wrong shape is an error that says where it is."""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any, NotRequired, TypedDict

from ..text.wording import printable
from .documents import BadInput, Located

_NUMBER = re.compile(r"([0-9]{1,19})([kM]?)")
_SCALES = {"": 1, "k": 1000, "M": 1_000_000}


Shape = Callable[[str], Any] | Sequence["Shape"] | Mapping[Any, "Shape"]
"""A function that reads a text, such as `str`, a list of one shape, or the shapes of a mapping's keys.

A key `name!` must be there, `*` makes every value a text, and a function stands for the keys that it accepts.
"""
TEXTS: Shape = {"*": str}


@functools.lru_cache
def number(text: str) -> int | None:
    """Return a count as Kubernetes writes it, such as `1k` for 1000. None for anything else."""
    match = _NUMBER.fullmatch(text)
    return int(match[1]) * _SCALES[match[2]] if match else None


def count(text: str) -> int:
    found = number(text)
    if found is None:
        raise Misshapen("should be a whole number")
    return found


def integer(text: str) -> int:
    return -count(text[1:]) if text.startswith("-") else count(text)


def flag(text: str) -> bool:
    return text.lower() in ("true", "yes", "on")


def time(text: str) -> str:
    """Return the text if it is empty, or a time that states its zone."""
    with contextlib.suppress(ValueError):
        if not text or datetime.fromisoformat(text).tzinfo:
            return text
    raise Misshapen("should be a time such as 2026-01-31T12:00:00Z")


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
        text: str = self.shaped(str)
        return text

    @property
    def texts(self) -> dict[str, str]:
        return {} if self.data is None else dict(self.shaped(TEXTS))

    @property
    def flag(self) -> bool:
        return flag(self.text)

    @property
    def count(self) -> int:
        found: int = self.shaped(count)
        return found

    def shaped(self, shape: Shape) -> Any:
        """Return the value as plain data. The parts that `shape` names are checked, and dropped if they are null."""
        try:
            return shaped(self.data, shape)
        except Misshapen as mistake:
            found = self
            for step in mistake.steps:
                found = found[step] if isinstance(step, str) else list(found)[step]
            raise found.error(mistake.problem) from None

    def error(self, problem: str, cure: str = "Correct it, or save it from the cluster again.") -> BadInput:
        place = f"{self.file}:{self.line}" if self.line else self.file
        return BadInput(printable(f"{place}: {self.path.lstrip('.') or 'this document'} {problem}"), cure)

    def _mapping(self) -> dict[str, Any]:
        if isinstance(self.data, dict):
            return self.data
        if self.data is not None:
            raise self.error("should be a mapping")
        return {}


class Misshapen(ValueError):
    """A value does not have its shape. The steps lead to it."""

    def __init__(self, problem: str, *steps: str | int) -> None:
        self.problem, self.steps = problem, steps

    def __str__(self) -> str:
        path = "".join(f".{step}" if isinstance(step, str) else f"[{step}]" for step in self.steps)
        return f"{path} {self.problem}"


def shaped(value: Any, shape: Shape, step: str | int | None = None) -> Any:
    """Return the value as the shape reads it, or raise Misshapen."""
    try:
        if callable(shape):
            if isinstance(value, list | dict):
                raise Misshapen("should be text")
            return shape(_as_text(value))
        if isinstance(shape, list):
            if not isinstance(value, list):
                raise Misshapen("should be a list")
            return [shaped(item, shape[0], index) for index, item in enumerate(value)]
        if not isinstance(value, dict):
            raise Misshapen("should be a mapping")
        if shape is TEXTS and _are_plain_texts(value):
            return value
        return _shaped_mapping(value, shape)
    except Misshapen as mistake:
        mistake.steps = mistake.steps if step is None else (step, *mistake.steps)
        raise


def _shaped_mapping(value: dict[str, Any], shapes: Any) -> dict[str, Any]:
    result = dict(value)
    for name, shape in shapes.items():
        if name == "*":
            result |= {key: shaped(item, shape, key) for key, item in value.items() if type(item) is not str}
        elif callable(name):
            result |= {key: shaped(value[key], shape, key) for key in filter(name, value)}
        else:
            key = name.removesuffix("!")
            item = value.get(key)
            if item is None and key != name:
                raise Misshapen("is missing", key)
            if item is None:
                result.pop(key, None)
            elif shape is not str or type(item) is not str:
                result[key] = shaped(item, shape, key)
    return result


def _as_text(value: object) -> str:
    if isinstance(value, str):
        return str(value)
    return "" if value is None else str(value).lower()


def _are_plain_texts(mapping: dict[str, Any]) -> bool:
    """Return whether no value needs converting. That is the rule, and a cluster's labels run to a million."""
    return {*map(type, mapping.values())} <= {str}


def type_of(shape: Any) -> Any:
    """Return the type of what the API server writes for a shape. With it, msgspec keeps only the keys named."""
    if callable(shape):
        return {flag: bool, integer: int}.get(shape, str)
    if isinstance(shape, list):
        return list[type_of(shape[0])]  # type: ignore[misc]
    if "*" in shape:
        return dict[str, str]
    fields = {}
    for name, part in shape.items():
        fields[name.removesuffix("!")] = type_of(part) if name.endswith("!") else NotRequired[type_of(part)]
    return TypedDict("Fields", fields) if fields else dict  # type: ignore[operator]
