"""Reads an inventory into a Cluster, together with the files that it `extends`."""

import itertools
import re
from collections.abc import Iterator
from pathlib import Path

from ..model.cluster import Cluster
from ..model.products import Products
from ..text import limits
from ..text.findings import Finding, Mistake, Report
from ..text.source import File, KeyPath, Position, Value
from ..text.wording import closest, listing, quoted
from ..text.yamlfile import BLANK
from . import schema, validation
from .repository import Repository
from .schema import Schema, at, keys
from .sections import ClusterReader

_RESERVED_NAMES = ("base", "argocd")


def load(path: Path, repository: Repository, products: Products) -> tuple[Cluster | None, list[Finding]]:
    """Return as much of the cluster as could be read, and the findings.

    The cluster is None if the file is unreadable.
    """
    report = Report()
    cluster = None
    with report.reading():
        _check_name(path)
    with report.reading():
        inventory = schema.of(products)
        document = validation.validated(_resolve(path, repository, inventory, report), inventory, report)
        cluster = ClusterReader(document, repository, products, report).read(path)
    return cluster, report.findings


def _check_name(path: Path) -> None:
    position = Position(File(path))
    if path.stem.lower() in _RESERVED_NAMES:
        cure = "rename the file; shared pieces go in a subfolder such as common/"
        raise Mistake("invalid-name", position, f"a cluster cannot be called {path.stem}: gpugen uses that name", cure)
    if not re.fullmatch(schema.NAME, path.stem):
        message = f"{path.stem!r} is not a valid cluster name"
        raise Mistake("invalid-name", position, message, f"rename the file, using {schema.NAME_FORM}")


def _resolve(path: Path, repository: Repository, inventory: Schema, report: Report) -> Value:
    """Return the inventory merged over the files that it extends. Raise Mistake if one cannot be read."""
    files_read = itertools.count(1)

    def read(path: Path, blame: Position, chain: tuple[Path, ...]) -> Value:
        if path in chain:
            cycle = " -> ".join(link.name for link in (*chain[chain.index(path) :], path))
            raise Mistake("extends-cycle", blame, f"these files extend each other: {cycle}", "remove one `extends`")
        if next(files_read) > limits.EXTENDED_FILES:
            message = f"this cluster is made of more than {limits.EXTENDED_FILES} files"
            raise Mistake("too-large", blame, message, "merge some of the shared files")
        document, duplicates = repository.document(path, blame)
        report.findings += duplicates
        _check_outline(document, inventory)
        document = _reindented(document, inventory, report)
        merged = document.replace({})
        for reference in _references(document):
            merged = _merge(merged, read(repository.named_by(reference), reference.position, (*chain, path)))
        return _merge(merged, document.replace({key: value for key, value in document.items() if key != "extends"}))

    return read(path, Position(File(path)), ())


def _check_outline(document: Value, inventory: Schema) -> None:
    """Raise Mistake for what would otherwise have every required key reported as missing."""
    if not isinstance(document.data, dict):
        raise Mistake("schema", document.position, "an inventory is a mapping of keys to values", schema.HOW_TO_START)
    if "apiVersion" in document and "kind" in document:
        cure = "give each dump its own `--from`; move an export for `baseFile` to a subfolder such as exports/"
        raise Mistake("schema", document["kind"].key, "this is a Kubernetes object, not an inventory", cure)
    unknown = [key for key in document.data if key not in keys(inventory)]
    if not unknown or "extends" in document:
        return
    if typo := closest("extends", unknown, 0.8):
        raise Mistake("schema", document[typo].key, f"an inventory has no key {quoted(typo)}", "did you mean extends?")


def _references(document: Value) -> Iterator[Value]:
    for reference in document["extends"]:
        if not isinstance(reference.data, str):
            raise Mistake("schema", reference.position, "`extends` takes paths", "write `extends: common/NAME.yaml`")
        if reference.data != BLANK:
            yield reference


def _merge(base: Value, over: Value, section: str = "") -> Value:
    if not (isinstance(base.data, dict) and isinstance(over.data, dict)):
        return over
    merged = dict(base.data)
    for key, value in over.items():
        if key not in merged:
            merged[key] = value
        elif value.data is None:
            del merged[key]
        elif value.data == BLANK and merged[key].data not in (None, BLANK) and section not in ("labels", "selector"):
            message = f"`{key}` is empty here, and set in {merged[key].key.file.path}"
            cure = f"write `{key}: null` to remove it, or delete this line to inherit it"
            raise Mistake("schema", value.key, message, cure)
        else:
            merged[key] = _merge(merged[key], value, key)
    return over.replace(merged)


def _reindented(mapping: Value, section: Schema, report: Report) -> Value:
    """Report each key that is indented too little, and return a copy in which it is inside the section just above."""
    if not isinstance(mapping.data, dict):
        return mapping
    result = mapping.replace({})
    misplaced: dict[KeyPath, list[str]] = {}
    for key, value in mapping.items():
        parent = () if _belongs(key, value, section) else _open_section_with(key, result, section)
        if parent:
            misplaced.setdefault(parent, []).append(key)
            result = _with(result, (*parent, key), value)
        else:
            result.data[key] = value
    for parent, names in misplaced.items():
        verb, pronoun = ("is", "it") if len(names) == 1 else ("are", "them")
        message = f"{listing(f'`{key}`' for key in names)} {verb} not inside `{parent[-1]}`"
        report.add(Finding("schema", mapping[names[0]].key, message, f"indent {pronoun} further than `{parent[-1]}`"))
    return result.replace({key: _reindented(value, at(section, key), report) for key, value in result.items()})


def _belongs(key: str, value: Value, section: Schema) -> bool:
    """Return whether the key is valid here. Where users pick names, its value decides: a pool may be called `mig`."""
    if "properties" in section:
        return key in keys(section)
    if not isinstance(value.data, dict):
        return value.data is None
    return not value.data or not value.data.keys().isdisjoint(keys(at(section, key)))


def _open_section_with(key: str, mapping: Value, section: Schema) -> KeyPath:
    """Return the path of a section that takes this key, and that more indent would put it in. Empty if none does."""
    path: KeyPath = ()
    while mapping.data:
        name, mapping = next(reversed(mapping.data.items()))
        if not isinstance(mapping.data, dict) and mapping.data != BLANK:
            break
        path += (name,)
        if key in keys(at(section, *path)):
            return path
    return ()


def _with(mapping: Value, path: KeyPath, value: Value) -> Value:
    """Return a copy of the mapping that has the value at this path."""
    first, rest = path[0], path[1:]
    inner = _with(mapping[first], rest, value) if rest else value
    return mapping.replace(dict(mapping.items()) | {first: inner})
