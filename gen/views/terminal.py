"""Lays out text for a terminal. The result is always coloured: `click.echo` strips that for pipes and NO_COLOR."""

import re
import shutil
from collections.abc import Iterable, Mapping

from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.table import Column, Table
from rich.text import Text

from ..text.wording import printable

Cell = str | Text | int | list[str]
"""A list is shown with one item on each line."""

# rich fills every cell with spaces, which a pipe or a diff would keep.
_PADDING = re.compile(r" ++(?=(?:\x1b\[[0-9;]*m| )*+$)", re.MULTILINE)


class Command(Text):
    """A line with a command to paste into a shell, so it is never broken."""


def render(blocks: Iterable[RenderableType], *, wrap: bool = True) -> str:
    # Below 80 columns, a terminal's own wrapping does less harm than a squeezed drawing.
    width = max(shutil.get_terminal_size().columns, 80)
    console = Console(width=width, color_system="standard", markup=False, emoji=False, highlight=False)
    with console.capture() as capture:
        for block in blocks:
            console.print(block, soft_wrap=not wrap or isinstance(block, Command))
    return _PADDING.sub("", capture.get())


def plain(text: str, style: str = "") -> Text:
    return Text(printable(text), style)


def fields(rows: Mapping[str, Cell | None], indent: int = 2) -> RenderableType:
    """Return names and their values in two columns. A row without a value is left out."""
    grid = Table.grid(Column(style="dim", min_width=10, no_wrap=True), Column(overflow="fold"), padding=(0, 1))
    for name, value in rows.items():
        if value:
            grid.add_row(name, _cell(value))
    return Padding.indent(grid, indent)


def table(headings: Iterable[str], rows: Iterable[Iterable[Cell]], indent: int = 2) -> RenderableType:
    """Return a table. A column whose heading starts with `>` is aligned to the right."""
    columns = (
        Column(heading.lstrip(">"), justify="right" if heading.startswith(">") else "left", overflow="fold")
        for heading in headings
    )
    grid = Table(*columns, box=None, pad_edge=False, header_style="dim")
    for row in rows:
        grid.add_row(*map(_cell, row))
    return Padding.indent(grid, indent)


def _cell(value: Cell) -> Text:
    if isinstance(value, list):
        return Text("\n").join(map(plain, value))
    if isinstance(value, int):
        return Text(f"{value:,}")
    return plain(value) if isinstance(value, str) else value
