"""Proposes an edit of an inventory's text that gives pools other nodes or layouts, and keeps all else as typed."""

import difflib
import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from ..model.cluster import Cluster, Pool
from ..model.hardware.mig import MigLayout
from ..text import hosts
from ..text.source import File, Position
from .repository import Repository, root_of


class CannotEdit(Exception):
    """The message says why, as a clause."""


class _Replacement(NamedTuple):
    start: int
    end: int
    text: str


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
        self._newline = "\r\n" if "\r\n" in self._before else "\n"
        written = _entry(self._document, "pools")
        replacements = [each for pool in pools for each in self._of_pool(pool, written[1] if written else None)]
        self._after = self._before
        for start, end, text in sorted(replacements, reverse=True):
            self._after = self._after[:start] + text.replace("\n", self._newline) + self._after[end:]

    def read(self, path: Path, blame: Position) -> File:
        return File(path, self._after.encode()) if path == self._cluster.path else super().read(path, blame)

    def diff(self) -> str:
        """Return the edit for `git apply` or `patch -p1`: here if the inventory is below, or else in its repository."""
        file, here = self._cluster.path.resolve(), Path.cwd().resolve()
        name = file.relative_to(here if file.is_relative_to(here) else self.root).as_posix()
        before, after = (re.findall(r"[^\n]*\n|[^\n]+", text) for text in (self._before, self._after))
        lines = difflib.unified_diff(before, after, f"a/{name}", f"b/{name}")
        return "".join(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines)

    def _of_pool(self, pool: Pool, pools: Node | None) -> Iterator[_Replacement]:
        old, entry = self._cluster.pool(pool.name), _entry(pools, pool.name)
        assert old
        if not (entry and isinstance(entry[1], MappingNode) and entry[1].value):
            raise CannotEdit(f"pool {pool.name} is written in a file that clusters share, so edit it by hand")
        mapping = entry[1]
        if pool.mig and pool.mig != old.mig:
            yield self._set(mapping, "mig", _layout(pool.mig, inherits=_entry(self._document, "extends") is not None))
        if set(pool.nodes) == set(old.nodes):
            return
        nodes = _entry(mapping, "nodes")
        if nodes and isinstance(nodes[1], SequenceNode) and not nodes[1].flow_style:
            yield from self._of_list(nodes[1], set(pool.nodes), set(pool.nodes) - set(old.nodes))
        else:
            yield self._set(mapping, "nodes", json.dumps(hosts.fold(pool.nodes)))

    def _set(self, mapping: MappingNode, key: str, value: str | list[str]) -> _Replacement:
        """Replace a key's value or, if the pool inherits it, add the key. A list gets a line for each entry."""
        first = mapping.value[0][0].start_mark
        separator = ", " if mapping.flow_style else "\n" + " " * first.column
        if isinstance(value, str):
            text = f"{key}: {value}"
        elif mapping.flow_style:
            text = f"{key}: [{', '.join(value)}]"
        else:
            text = f"{separator}  - ".join([f"{key}:", *value])
        if entry := _entry(mapping, key):
            return _Replacement(entry[0].start_mark.index, _end(entry[1]), text)
        return _Replacement(first.index, first.index, text + separator)

    def _of_list(self, entries: SequenceNode, kept: set[str], added: set[str]) -> Iterator[_Replacement]:
        """Edit a list with one entry to a line, so that the other lines keep their comments."""
        separator = "\n" + " " * entries.start_mark.column + "- "
        for entry in entries.value:
            start, end = entry.start_mark.index, entry.end_mark.index
            names = set(hosts.expand(entry.value))
            if names.isdisjoint(kept):
                above = len(self._before[:start].rpartition("\n")[0].removesuffix("\r"))
                yield _Replacement(above, self._line_end(end), "")
            elif not names <= kept:
                yield _Replacement(start, end, separator.join(map(_scalar, hosts.fold(names & kept))))
        end = self._line_end(_end(entries))
        yield _Replacement(end, end, "".join(separator + _scalar(pattern) for pattern in hosts.fold(added)))

    def _line_end(self, index: int) -> int:
        return index + len(self._before[index:].partition("\n")[0].removesuffix("\r"))


def _entry(mapping: Node | None, key: str) -> tuple[Node, Node] | None:
    entries = mapping.value if isinstance(mapping, MappingNode) else ()
    return next((entry for entry in entries if entry[0].value == key), None)


def _end(node: Node) -> int:
    """Return where a value's own text ends. The mark of a block lies past the comments that follow it."""
    if isinstance(node, ScalarNode) or getattr(node, "flow_style", False):
        return int(node.end_mark.index)
    return _end(node.value[-1][1] if isinstance(node, MappingNode) else node.value[-1])


def _scalar(pattern: str) -> str:
    return json.dumps(pattern) if pattern.startswith("[") else pattern


def _layout(layout: MigLayout, *, inherits: bool) -> str | list[str]:
    """Return the value of `mig`. A mapping would merge with an inherited one, where a list replaces it."""
    if layout.uniform and not inherits:
        return json.dumps(layout.uniform.slices).replace('"', "")
    groups = [{"devices": gpus, "slices": mix.slices} for mix, gpus in layout.groups.items() if mix]
    return [json.dumps(group).replace('"', "") for group in groups]
