"""A plan in a terminal."""

from collections.abc import Iterator

from rich.console import RenderableType
from rich.padding import Padding
from rich.table import Column, Table
from rich.text import Text

from ...wording import count
from .. import terminal
from . import outline
from .changes import Kind, Plan

_SCREEN_LINES = 50
_MARKS: dict[Kind | None, tuple[str, str]] = {Kind.DISRUPTIVE: ("!", "bold red"), Kind.ATTENTION: ("*", "bold yellow")}


def render(plan: Plan) -> str:
    return terminal.render(_blocks(plan))


def _blocks(plan: Plan) -> Iterator[RenderableType]:
    is_grave = plan.is_disruptive or (plan.outlook and plan.outlook.refusals)
    yield terminal.plain(f"Plan: {outline.headline(plan)}", "bold red" if is_grave else "bold green")
    files = f" {count(len(plan.files), 'overlay file')} will change." if plan.files else ""
    yield terminal.plain(f"Compared with {plan.base}.{files}", "dim")
    yield from (terminal.plain(f"Note: {note}", "yellow") for note in plan.notes)
    for section in outline.sections(plan, _SCREEN_LINES):
        mark, style = _MARKS.get(section.kind, ("-", "bold"))
        yield ""
        yield Text(section.title, style)
        for index, entry in enumerate(section.entries):
            if isinstance(entry, outline.Table):
                yield Padding(_table(entry), (bool(index), 0, 0, 0), expand=False)
            else:
                yield _item(entry, Text(mark, style))


def _item(item: outline.Item, mark: Text) -> RenderableType:
    grid = Table.grid(Column(), Column(overflow="fold"), padding=(0, 1))
    grid.add_row(mark, terminal.plain(item.summary))
    lines = [
        *(terminal.plain(place, "cyan") for place in item.places),
        *(terminal.plain(d, "dim") for d in item.details),
    ]
    if lines:
        grid.add_row("", Padding.indent(Text("\n", overflow="fold").join(lines), 2))
    return Padding.indent(grid, 2)


def _table(table: outline.Table) -> RenderableType:
    rows = []
    for shift in table.shifts:
        before, after, difference = outline.figures(shift)
        rows.append((shift.name, before, after, Text(difference, "green" if shift.after > shift.before else "red")))
    return terminal.table((table.clusters, ">Before", ">After", ">Change"), rows)
