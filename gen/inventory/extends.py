"""`extends`: mappings merge, lists replace, null removes. Each value keeps the position it has in its own file."""

from pathlib import Path

from .. import limits
from ..findings import Mistake
from ..source import File, Position, Value
from ..wording import closest, quoted
from ..yamlfile import BLANK
from . import indentation, schema
from .report import Report
from .repository import Repository


def resolve(path: Path, repository: Repository, report: Report) -> Value:
    """Return the inventory merged over the files that it extends. Raise Mistake if one cannot be read."""
    files_read = 0

    def read(path: Path, blame: Position, chain: tuple[Path, ...]) -> Value:
        nonlocal files_read
        if path in chain:
            cycle = " -> ".join(link.name for link in (*chain[chain.index(path) :], path))
            raise Mistake("extends-cycle", blame, f"these files extend each other: {cycle}", "remove one `extends`")
        if (files_read := files_read + 1) > limits.EXTENDED_FILES:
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
        unknown = [key for key in document.data if key not in schema.INVENTORY["properties"]]
        if unknown and "extends" not in document and (typo := closest("extends", unknown, 0.8)):
            # Stop here. Otherwise every key of the shared file would be reported as missing.
            raise Mistake(
                "schema", document[typo].key, f"an inventory has no key {quoted(typo)}", "did you mean extends?"
            )
        document = indentation.corrected(document, schema.INVENTORY, report)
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
