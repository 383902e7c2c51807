"""The one place where commands print, so that no text from a file or a cluster can control a terminal."""

import re

import click

_CONTROL = r"(?!\r\n)[\x00-\x08\x0b-\x1f\x7f-\x9f]"
"""A control character other than a tab or a line end."""
_STYLE = r"\x1b\[[0-9;]*m"
_COLOURS = {"error": "red", "note": "yellow"}


def result(text: str) -> None:
    """Print a command's result to stdout, as it is but for control characters."""
    click.echo(_without_controls(text), nl=False)


def document(text: str) -> None:
    """Print the content of a file to stdout, in UTF-8 whatever the locale."""
    click.echo(_without_controls(text).encode(), nl=False)


def styled(text: str, *, err: bool = False) -> None:
    """Print a report and keep its colours. Whatever laid it out must have made each foreign text `printable`."""
    click.echo(re.sub(f"(?!{_STYLE}){_CONTROL}", " ", text), nl=False, err=err)


def tell(message: str, label: str = "") -> None:
    """Print a line to stderr, after the label `error` or `note` if there is one."""
    prefix = f"{click.style(label, fg=_COLOURS[label], bold=True)}: " if label else ""
    click.echo(prefix + _without_controls(message), err=True)


def _without_controls(text: str) -> str:
    return re.sub(_CONTROL, " ", text)
