"""Edits the `nodePreference` line of the scheduler's YAML text and leaves every other byte alone."""

import re

SCHEDULER = "ibm-cpd-scheduler-scheduler"
"""The name of both the ConfigMap and the Deployment."""
SCHEDULER_KEY = "scheduler.yaml"

_LINE = r"""(?m)^(["']?)nodePreference\1[ \t]*:(?=\s|\Z)[^\r\n]*"""
_VALUE = r"""[^:]*:[ \t]*("[^"]*"|'(?:[^']|'')*'|[^\s#|>&*\[{"'][^#]*?)([ \t]+#.*|[ \t]*)"""
_CONTENT = re.compile(r"^(?!---|%)[ \t]*[^\s#].*", re.MULTILINE)
_BARE = r"(?!(?i:y|n|yes|no|on|off|true|false|null)\Z)[A-Za-z][A-Za-z0-9_,.-]*"


class Ambiguous(ValueError):
    """The text has no single line that could be changed with certainty."""


def current(text: str) -> str | None:
    """Return the value that is set, if any."""
    found = _find(text)
    if not found:
        return None
    value = found[1][1]
    if value[0] == "'":
        return value[1:-1].replace("''", "'")
    return value[1:-1] if value[0] == '"' else value


def changed(text: str, preference: str | None) -> str:
    """Return the text with this preference, or without the setting if it is None."""
    found = _find(text)
    if current(text) == preference:
        return text
    if preference is None:
        assert found
        return text[: found[0].start()] + re.sub(r"\A\r?\n", "", text[found[0].end() :])
    scalar = preference if re.fullmatch(_BARE, preference) else "'" + preference.replace("'", "''") + "'"
    if found:
        start, end = (found[0].start() + offset for offset in found[1].span(1))
        return text[:start] + scalar + text[end:]
    newline = "\r\n" if "\r\n" in text else "\n"
    return f"{text}{newline if text and not text.endswith(newline) else ''}nodePreference: {scalar}{newline}"


def _find(text: str) -> tuple[re.Match[str], re.Match[str]] | None:
    """Return the setting's line, and its value within that line. Raises Ambiguous if it cannot be edited safely."""
    first = _CONTENT.search(text)
    if first and (first[0][0] in " \t{[-" or re.search(r"^(---|\.\.\.)", text[first.end() :], re.MULTILINE)):
        raise Ambiguous("it is not one unindented YAML mapping")
    lines = list(re.finditer(_LINE, text))
    if not lines:
        if re.search(r"""^[ \t-]+["']?nodePreference["']?[ \t]*:""", text, re.MULTILINE):
            raise Ambiguous("nodePreference is set inside another key, not at the top level")
        return None
    if len(lines) > 1:
        raise Ambiguous(f"nodePreference is set {len(lines)} times")
    value, following = re.fullmatch(_VALUE, lines[0][0]), _CONTENT.search(text, lines[0].end())
    if not value or (following and following[0][0] in " \t-"):
        raise Ambiguous("nodePreference is not one value on one line")
    return lines[0], value
