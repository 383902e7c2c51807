"""Collects what goes wrong while one inventory is read."""

import contextlib
from collections.abc import Iterator

from ..text.findings import Finding, Mistake
from ..text.source import Doubts


class Report:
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
