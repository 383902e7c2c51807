"""Findings as text for people, as JSON, and as GitHub's workflow annotations."""

import json
import os
import unicodedata
from collections.abc import Sequence
from pathlib import Path

import click

from ..inventory.repository import work_tree
from ..text import yamlfile
from ..text.findings import Finding
from ..text.source import Position
from ..text.wording import count, listing, printable

_COLOURS = {"error": "red", "warning": "yellow"}
_EXCERPT_WIDTH = 120


def text(findings: Sequence[Finding]) -> str:
    return "".join(_paragraph(finding) + "\n\n" for finding in findings)


def summary(findings: Sequence[Finding]) -> str:
    severities = [finding.severity for finding in findings]
    counts = [count(severities.count(severity), severity) for severity in _COLOURS if severity in severities]
    return f"Found {listing(counts)}." if counts else "No findings."


def as_json(findings: Sequence[Finding]) -> str:
    return json.dumps({"findings": [fields(finding) for finding in findings]}, indent=2) + "\n"


def fields(finding: Finding) -> dict[str, object]:
    return {
        "rule": finding.rule,
        "severity": finding.severity,
        "file": finding.position.file.path.as_posix(),
        "line": finding.position.line,
        "column": finding.position.column,
        "message": finding.message,
        "help": finding.help,
        "clusters": finding.clusters,
    }


def github(findings: Sequence[Finding]) -> str:
    """Return annotations for GitHub, which reads their paths from the repository's root."""
    lines, root = [], work_tree(Path())
    here = Path(os.path.relpath(Path(), root)) if root else Path()
    for finding in findings:
        file, line, column, width = finding.position
        path = _for_github(printable((here / file.path).as_posix())).replace(":", "%3A").replace(",", "%2C")
        message = _for_github("\n".join(map(printable, [finding.message, *_notes(finding)])))
        place = f"file={path},line={line},col={column},endColumn={column + width - 1}"
        lines.append(f"::{finding.severity} {place},title={finding.rule}::{message}\n")
    return "".join(lines)


FORMATS = {"text": text, "json": as_json, "github": github}


def _for_github(text: str) -> str:
    return text.replace("%", "%25").replace("\n", "%0A")


def _notes(finding: Finding) -> list[str]:
    notes = [f"affects: {listing(finding.clusters, most=8)}"] if finding.clusters else []
    return [*notes, f"help: {finding.help}"]


def _paragraph(finding: Finding) -> str:
    colour = _COLOURS[finding.severity]
    places = [finding.position, *([finding.also] if finding.also else [])]
    margin = " " * max(len(str(place.line)) for place in places)
    lines = [
        click.style(f"{finding.severity}[{finding.rule}]", fg=colour, bold=True) + f": {printable(finding.message)}"
    ]
    for place, mark in zip(places, "^-", strict=False):
        lines.append(f"{margin}--> {printable(str(place))}")
        if excerpt := _excerpt(place):
            source, start, width = excerpt
            underline = " " * start + click.style(mark * width, fg=colour, bold=True)
            lines += [f"{margin} |", f"{place.line:{len(margin)}} | {source}", f"{margin} | {underline}"]
    return "\n".join([*lines, *(f"{margin} = {printable(note)}" for note in _notes(finding))])


def _excerpt(position: Position) -> tuple[str, int, int] | None:
    """Return the source line, cut to fit, with the start and width of its underline in terminal cells."""
    line = yamlfile.source_line(position)
    if not line:
        return None
    start = position.column - 1
    first = start - _EXCERPT_WIDTH // 2 if start > _EXCERPT_WIDTH - 20 else 0
    line, start = printable(line[first : first + _EXCERPT_WIDTH]), start - first
    return line, _cells(line[:start]), max(_cells(line[start : start + position.width]), 1)


def _cells(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in text)
