"""Proposes an edit of an inventory's text that gives pools other nodes or layouts, and keeps all else as typed."""

import difflib
import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import MappingNode, Node, SequenceNode

from ..model.cluster import Cluster, Pool
from ..model.hardware.mig import MigLayout
from ..text import hosts
from ..text.source import File, Position
from .repository import Repository, root_of

_LINE = re.compile(r"[^\n]*\n|[^\n]+")
"""A line as git sees it. `str.splitlines` also ends one at other characters."""


class CannotEdit(Exception):
    """The message says why, as a clause."""


class _Replacement(NamedTuple):
    """New text for a span of the file. An empty span inserts it."""

    start: int
    end: int
    text: str


class _Entry(NamedTuple):
    key: Node
    value: Node


class Edit(Repository):
    """The repository as it would be after the edit. Nothing is written."""

    def __init__(self, cluster: Cluster, pools: Sequence[Pool]) -> None:
        super().__init__(root_of(cluster.path))
        self._cluster = cluster
        try:
            self._before = cluster.path.read_bytes().decode()
            self._document = next(YAML(typ="safe", pure=True).compose_all(self._before))
        except (UnicodeDecodeError, YAMLError):
            raise CannotEdit(f"{cluster.path} is not plain YAML in UTF-8, so edit it by hand") from None
        self._after = _replaced(self._before, [each for pool in pools for each in self._replacements(pool)])

    def read(self, path: Path, blame: Position) -> File:
        return File(path, self._after.encode()) if path == self._cluster.path else super().read(path, blame)

    def diff(self) -> str:
        """Return the edit for `git apply` or `patch -p1`: here if the inventory is below, or else in its repository."""
        file, here = self._cluster.path.resolve(), Path.cwd().resolve()
        name = file.relative_to(here if file.is_relative_to(here) else self.root).as_posix()
        lines = difflib.unified_diff(_LINE.findall(self._before), _LINE.findall(self._after), f"a/{name}", f"b/{name}")
        return "".join(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines)

    def _replacements(self, pool: Pool) -> Iterator[_Replacement]:
        """Yield what gives the pool of this name in the file this pool's layout and nodes."""
        old = self._cluster.pool(pool.name)
        assert old
        mapping = _value(_value(self._document, "pools"), pool.name)
        if not (isinstance(mapping, MappingNode) and mapping.value):
            raise CannotEdit(f"pool {pool.name} is written in a file that clusters share, so edit it by hand")
        if pool.mig and pool.mig != old.mig:
            may_inherit = _entry(self._document, "extends") is not None
            yield _set(mapping, "mig", _layout(pool.mig, may_inherit=may_inherit))
        if set(pool.nodes) == set(old.nodes):
            return
        nodes = _value(mapping, "nodes")
        if isinstance(nodes, SequenceNode) and not nodes.flow_style:
            yield from _edit_node_lines(self._before, nodes, set(old.nodes), set(pool.nodes))
        else:
            yield _set(mapping, "nodes", json.dumps(hosts.fold(pool.nodes)))


def _replaced(text: str, replacements: Sequence[_Replacement]) -> str:
    """Return the text with the replacements, in its own line ends. The last is made first, so that no span moves."""
    newline = "\r\n" if "\r\n" in text else "\n"
    for start, end, new in sorted(replacements, reverse=True):
        text = text[:start] + new.replace("\n", newline) + text[end:]
    return text


def _set(mapping: MappingNode, key: str, value: str | list[str]) -> _Replacement:
    """Replace a key's value or, if the pool inherits it, add the key at the top. A list gets a line for each item."""
    top = _Entry(*mapping.value[0]).key.start_mark
    next_line = "\n" + " " * top.column
    if isinstance(value, str):
        text = f"{key}: {value}"
    elif mapping.flow_style:
        text = f"{key}: [{', '.join(value)}]"
    else:
        text = f"{key}:" + "".join(f"{next_line}  - {item}" for item in value)
    if entry := _entry(mapping, key):
        return _Replacement(entry.key.start_mark.index, _end(entry.value), text)
    separator = ", " if mapping.flow_style else next_line
    return _Replacement(top.index, top.index, text + separator)


def _edit_node_lines(text: str, items: SequenceNode, old: set[str], new: set[str]) -> Iterator[_Replacement]:
    """Delete, narrow and append items of a list with one to a line, so that the other lines keep their comments."""
    next_item = "\n" + " " * items.start_mark.column + "- "
    for item in items.value:
        start, end = item.start_mark.index, item.end_mark.index
        listed = set(hosts.expand(item.value))
        kept = listed & new
        if not kept:
            yield _Replacement(_end_of_line_above(text, start), _end_of_line(text, end), "")
        elif kept != listed:
            yield _Replacement(start, end, next_item.join(_ranges(kept)))
    bottom = _end_of_line(text, _end(items))
    yield _Replacement(bottom, bottom, "".join(next_item + added for added in _ranges(new - old)))


def _entry(mapping: Node | None, key: str) -> _Entry | None:
    entries = map(_Entry._make, mapping.value) if isinstance(mapping, MappingNode) else ()
    return next((entry for entry in entries if entry.key.value == key), None)


def _value(mapping: Node | None, key: str) -> Node | None:
    entry = _entry(mapping, key)
    return entry.value if entry else None


def _end(node: Node) -> int:
    """Return where a value's own text ends. The mark of a block lies past the comments that follow it."""
    if isinstance(node, MappingNode) and not node.flow_style:
        return _end(_Entry(*node.value[-1]).value)
    if isinstance(node, SequenceNode) and not node.flow_style:
        return _end(node.value[-1])
    return int(node.end_mark.index)


def _end_of_line(text: str, index: int) -> int:
    rest_of_line = text[index:].partition("\n")[0].removesuffix("\r")
    return index + len(rest_of_line)


def _end_of_line_above(text: str, index: int) -> int:
    lines_above = text[:index].rpartition("\n")[0].removesuffix("\r")
    return len(lines_above)


def _ranges(nodes: set[str]) -> list[str]:
    """Return the nodes as items of a list. A range that starts with a bracket needs quotes."""
    return [json.dumps(pattern) if pattern.startswith("[") else pattern for pattern in hosts.fold(nodes)]


def _layout(layout: MigLayout, *, may_inherit: bool) -> str | list[str]:
    """Return the value of `mig`. A mapping would merge with an inherited one, where a list replaces it."""
    if layout.uniform and not may_inherit:
        return _flow_style(layout.uniform.slices)
    return [_flow_style({"devices": gpus, "slices": mix.slices}) for mix, gpus in layout.groups.items() if mix]


def _flow_style(value: object) -> str:
    return json.dumps(value).replace('"', "")
