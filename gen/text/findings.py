"""Findings, which say what is wrong, where, and how to cure it, and the rules that they break."""

import contextlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from .source import Doubts, Position


class Finding(NamedTuple):
    rule: str
    position: Position
    message: str
    help: str
    also: Position | None = None
    """A second place that is part of the mistake."""
    pool: str | None = None
    item: tuple[str, str] | None = None
    """The product's entry that the finding is about, such as `("queue", "research")`. A waiver can name it."""
    clusters: tuple[str, ...] = ()
    """The clusters affected, when the finding is in a file that they extend."""
    severity: str = "error"
    """Its rule's, once `Products.graded` has looked that up."""


class Mistake(Exception):
    """Stops the reading of one value or file. The code that catches it records the finding and carries on."""

    def __init__(self, rule: str, position: Position, message: str, help: str) -> None:
        super().__init__(message)
        self.finding = Finding(rule, position, message, help)


def has_errors(findings: Iterable[Finding]) -> bool:
    return any(finding.severity == "error" for finding in findings)


def collate(findings: Iterable[Finding]) -> list[Finding]:
    """Sort the findings by position, and merge those that several clusters have in common."""
    clusters: dict[Finding, set[str]] = {}
    for finding in findings:
        clusters.setdefault(finding._replace(clusters=(), pool=None, item=None), set()).update(finding.clusters)
    merged = (finding._replace(clusters=tuple(sorted(names))) for finding, names in clusters.items())
    return sorted(merged, key=lambda finding: (finding.position.file.path, finding.position[1:], finding.rule))


class Report:
    """Collects what goes wrong while one inventory is read."""

    def __init__(self) -> None:
        self.findings: list[Finding] = []
        self.doubts = Doubts()

    def add(self, finding: Finding, *path: str) -> None:
        """Record a finding, and that the value at `path` is left out of the model because of it."""
        self.findings.append(finding)
        if path:
            self.doubts.add(path)

    @contextlib.contextmanager
    def reading(self, *path: str) -> Iterator[None]:
        """Catch a Mistake in the block, record its finding, and note that the value at `path` is left out."""
        try:
            yield
        except Mistake as mistake:
            self.add(mistake.finding, *path)


class Rule(NamedTuple):
    name: str
    command: str
    """`check` or `verify`."""
    severity: str
    summary: str
    why: str
    cure: str
    waivable: bool = False


def load_rules(folders: Iterable[Path]) -> dict[str, Rule]:
    """Return gpugen's own rules and those in these folders, by name. A file is named after its rules' command."""
    import tomllib

    paths = [path for folder in (Path(__file__).parent, *sorted(folders)) for path in folder.glob("*.toml")]
    return {
        name: Rule(name, path.stem, **fields)
        for path in sorted(paths, key=lambda path: path.stem)
        for name, fields in tomllib.loads(path.read_text("utf-8")).items()
    }
