"""Reads an inventory into a Cluster, together with the files that it `extends`."""

import re
from pathlib import Path

from ..model.cluster import Cluster
from ..model.products import Products
from ..text import limits
from ..text.findings import Finding, Mistake, Report
from ..text.source import File, Position, Value
from ..text.wording import closest, quoted
from ..text.yamlfile import BLANK
from . import schema, validation
from .repository import Repository
from .sections import ClusterReader

_RESERVED_NAMES = ("base", "argocd")


def resolve(path: Path, repository: Repository, inventory: schema.Schema, report: Report) -> Value:
    """Return the inventory merged over the files that it extends. Raise Mistake if one cannot be read."""
    files_read = 0

    def read(path: Path, blame: Position, chain: tuple[Path, ...]) -> Value:
        nonlocal files_read
        if path in chain:
            cycle = " -> ".join(link.name for link in (*chain[chain.index(path) :], path))
            raise Mistake("extends-cycle", blame, f"these files extend each other: {cycle}", "remove one `extends`")
        files_read += 1
        if files_read > limits.EXTENDED_FILES:
            message = f"this cluster is made of more than {limits.EXTENDED_FILES} files"
            raise Mistake("too-large", blame, message, "merge some of the shared files")
        document, duplicates = repository.document(path, blame)
        report.findings += duplicates
        if not isinstance(document.data, dict):
            cure = "start with `version: 1` and `pools:`; `gpugen init` writes an example"
            raise Mistake("schema", document.position, "an inventory is a mapping of keys to values", cure)
        if "apiVersion" in document and "kind" in document:
            cure = "move it out of the inventories; an export for `baseFile` goes in a subfolder such as exports/"
            raise Mistake("schema", document["kind"].key, "this is a Kubernetes object, not an inventory", cure)
        unknown = [key for key in document.data if key not in inventory["properties"]]
        typo = closest("extends", unknown, 0.8) if unknown else None
        if typo and "extends" not in document:
            # Stop here. Otherwise every key of the shared file would be reported as missing.
            raise Mistake(
                "schema", document[typo].key, f"an inventory has no key {quoted(typo)}", "did you mean extends?"
            )
        document = validation.corrected(document, inventory, report)
        merged = document.replace({})
        for reference in document["extends"]:
            if not isinstance(reference.data, str):
                raise Mistake(
                    "schema", reference.position, "`extends` takes paths", "write `extends: common/NAME.yaml`"
                )
            if reference.data != BLANK:
                merged = _merge(merged, read(repository.named_by(reference), reference.position, (*chain, path)))
        return _merge(merged, document.replace({key: value for key, value in document.items() if key != "extends"}))

    return read(path, Position(File(path)), ())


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
        document = validation.validated(resolve(path, repository, inventory, report), inventory, report)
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
