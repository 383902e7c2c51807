"""A plan in a terminal, as a pull request comment that always fits, and whole as JSON.

The first two merge identical changes across clusters, and cut long lists.
"""

import json
import re
from collections.abc import Iterator, Mapping, Sequence

from rich.console import RenderableType
from rich.padding import Padding
from rich.table import Column
from rich.table import Table as Grid
from rich.text import Text

from ...analysis.state import Members
from ...model.capacity import Shift, summed
from ...render.folder import BASE
from ...text.wording import count, grouped, listing, node_names, printable
from .. import terminal
from .changes import Change, Item, Kind, Plan, Section, Table, tally

_MOST_CLUSTERS = 3
_LINE_LETTERS = 120
_SCREEN_LINES = 50
_INDENT = 6
_MARKS = {Kind.DISRUPTIVE: ("!", "bold red"), Kind.ATTENTION: ("*", "bold yellow")}
LIMIT = 65_000
"""GitHub takes 65,536 characters. Bytes are counted here, which is safe however a server counts."""
MARKER = "<!-- gpugen plan -->"
"""The first line, by which CI finds its earlier comment."""

_RESERVE = 4_000
"""For the fold around the diff, and for saying what was left out."""
_MOST_LINES = 150
_MOST_LETTERS = 1_000
_QUOTED = re.compile(r"`(?:\w[\w .:=-]*|kubectl [^`]*)`")
"""A command or a key that a cure quotes."""
_WORD = re.compile(rf"{_QUOTED.pattern}[.,:;]*(?!\S)|\S+")
_PROSE = re.compile(r"\(?[A-Za-z0-9][A-Za-z0-9',-]*[).,:;]*|\+")


def _headline(plan: Plan) -> str:
    if plan.live:
        return plan.live.headline
    sentence = tally({change._replace(members=None) for _, change in plan.every_change})
    drains = [(name, change.members) for name, change in plan.every_change if change.drains and change.members]
    if not drains:
        return sentence
    # A set, because a node that a selector may match appears in two changes.
    named = {(name, node) for name, members in drains for node in members.names}
    selected = [members for _, members in drains if not members.names]
    total = _total([Members.named(node for _, node in named), *selected])
    return f"{sentence} Drains {total} in {count(len({name for name, _ in drains}), 'cluster')}."


def _sections(plan: Plan, lines: int) -> list[Section]:
    """Return the plan's sections. A plan against a cluster is cut to about `lines`, as it grows with the pods."""
    alike: dict[Change, dict[str, list[Members]]] = {}
    for cluster, change in plan.every_change:
        places = alike.setdefault(change._replace(members=None), {})
        if cluster != BASE:  # the base overlay is part of every cluster
            places.setdefault(cluster, []).extend(filter(None, [change.members]))
    if plan.live:  # it has only one cluster, so the name alone adds nothing
        alike = {change: places if any(places.values()) else {} for change, places in alike.items()}

    def section(title: str, kind: Kind, topic: str = "") -> Section:
        chosen = ((change, places) for change, places in alike.items() if (change.kind, change.topic) == (kind, topic))
        return Section(title, kind, [Item(c.summary, tuple(_places(places)), c.details) for c, places in chosen])

    every = [
        section("Disruptive", Kind.DISRUPTIVE),
        *(plan.live.sections if plan.live else ()),
        section("Needs attention", Kind.ATTENTION),
        Section("Capacity", Kind.OTHER, _tables({name: found for name, found in plan.capacity.items() if found})),
        *(section(topic.capitalize(), Kind.USERS, topic) for topic in sorted({c.topic for c in alike} - {""})),
        section("Nodes", Kind.NODES),
        section("Other changes", Kind.OTHER),
    ]
    every = [section for section in every if section.entries]
    if not plan.live:
        return every
    refused = [Section("Refused", Kind.DISRUPTIVE, plan.live.refusals)] if plan.live.refusals else []
    return [*refused, *_shortened(every, lines)]


def _shortened(every: list[Section], lines: int) -> list[Section]:
    """Keep as many entries of each section as fit, but at least one, and count the rest."""

    def cut(section: Section, most: int) -> Section:
        rest = len(section.entries) - most
        if rest <= 1:
            return section
        more = Item(f"and {rest:,} more, which --format json lists")
        return section._replace(entries=[*section.entries[:most], more])

    def height(entry: Item | Table) -> int:
        if isinstance(entry, Table):
            return 1 + len(entry.shifts)
        return sum(1 + len(line) // _LINE_LETTERS for line in (entry.summary, *entry.places, *entry.details))

    options = ([cut(section, most) for section in every] for most in range(lines, 1, -1))
    fitting = (each for each in options if sum(2 + sum(map(height, section.entries)) for section in each) <= lines)
    return next(fitting, [cut(section, 1) for section in every])


def _extent(members: Sequence[Members]) -> str:
    """Return a phrase such as `4 nodes in 2 batches`."""
    batches = sum(group.batches or 0 for group in members)
    return _total(members) + (f" in {count(batches, 'batch', 'batches')}" if batches else "")


def _total(members: Sequence[Members]) -> str:
    known = sum(group.number or 0 for group in members)
    if any(group.number is None for group in members):
        return f"at least {count(known, 'node')}" if known else "an unknown number of nodes"
    is_estimate = known > sum(len(group.names) for group in members)
    return f"{'about ' * is_estimate}{count(known, 'node')}"


def _places(places: Mapping[str, list[Members]]) -> Iterator[str]:
    if places and not any(places.values()):
        yield _clusters(list(places))
        return
    for cluster, members in list(places.items())[:_MOST_CLUSTERS]:
        names = node_names([name for group in members for name in group.names])
        yield ": ".join(filter(None, [cluster, _extent(members) if members else "", names]))
    if rest := list(places)[_MOST_CLUSTERS:]:
        yield f"and {_total([group for cluster in rest for group in places[cluster]])} in {_clusters(rest)}"


def _clusters(names: list[str]) -> str:
    return listing(names) if len(names) <= _MOST_CLUSTERS else f"{len(names):,} clusters: {node_names(names)}"


def _tables(shifts: Mapping[str, tuple[Shift, ...]]) -> list[Table]:
    total = summed(shift for found in shifts.values() for shift in found)
    if total and len(shifts) > _MOST_CLUSTERS:
        return [Table(f"Sum of {len(shifts):,} clusters", total)]
    alike = grouped(shifts, lambda cluster: shifts[cluster])
    return [Table(f"{'Each of ' * (len(names) > 1)}{_clusters(names)}", found) for found, names in alike.items()]


def as_text(plan: Plan) -> str:
    return terminal.render(_terminal_blocks(plan))


def _terminal_blocks(plan: Plan) -> Iterator[RenderableType]:
    is_grave = plan.is_disruptive or (plan.live and (plan.live.refusals or plan.live.matches_no_node))
    yield terminal.plain(f"Plan: {_headline(plan)}", "bold red" if is_grave else "bold green")
    files = f" {count(len(plan.files), 'overlay file')} will change." if plan.files else ""
    yield terminal.plain(f"Compared with {plan.base}.{files}", "dim")
    yield from (terminal.plain(f"Note: {note}", "yellow") for note in plan.notes)
    for section in _sections(plan, _SCREEN_LINES):
        mark, style = _MARKS.get(section.kind, ("-", "bold"))
        yield ""
        yield Text(section.title, style)
        for index, entry in enumerate(section.entries):
            if isinstance(entry, Table):
                yield Padding(_terminal_table(entry), (bool(index), 0, 0, 0), expand=False)
            else:
                yield from _item(entry, Text(mark, style))


def _item(item: Item, mark: Text) -> Iterator[RenderableType]:
    grid = Grid.grid(Column(), Column(overflow="fold"), padding=(0, 1))
    grid.add_row(mark, terminal.plain(item.summary))
    yield Padding.indent(grid, 2)
    yield from (Padding.indent(terminal.plain(place, "cyan"), _INDENT) for place in item.places)
    for detail in item.details:
        if detail.startswith("kubectl ") or "`kubectl " in detail:
            yield terminal.Command(" " * _INDENT + printable(detail), "dim")
        else:
            yield Padding.indent(terminal.plain(detail, "dim"), _INDENT)


def _terminal_table(table: Table) -> RenderableType:
    rows = []
    for shift in table.shifts:
        before, after, difference = _figures(shift)
        rows.append((shift.name, before, after, Text(difference, "green" if shift.after > shift.before else "red")))
    return terminal.table((table.clusters, ">Before", ">After", ">Change"), rows)


def _figures(shift: Shift) -> tuple[str, str, str]:
    return f"{shift.before:,}", f"{shift.after:,}", f"{shift.after - shift.before:+,}"


def as_markdown(plan: Plan) -> str:
    parts = [f"{MARKER}\n## GPU plan: {_headline(plan)}\n\nCompared with {_inline(plan.base)}.\n"]
    room = LIMIT - _RESERVE - _size(parts[0])
    blocks = list(_blocks(plan))
    while blocks and _size(blocks[0]) <= room:
        room -= _size(blocks[0])
        parts.append(blocks.pop(0))
    if blocks:
        left = count(len(blocks), "more entry", "more entries")
        parts.append(f"\n**Left out for length:** {left}. Run `gpugen plan` to see all.\n")
    return "".join(parts) + (_diff(plan, room) if plan.files else "")


def _blocks(plan: Plan) -> Iterator[str]:
    """Yield the comment's blocks, the most important first, because the last ones may be dropped."""
    yield from (f"\n> **Note:** {_inline(note)}\n" for note in plan.notes)
    for section in _sections(plan, _MOST_LINES):
        heading = f"\n### {section.title}\n\n"
        for entry in section.entries:
            if isinstance(entry, Table):
                yield (heading or "\n") + _table(entry)
            else:
                summary = _inline(entry.summary)
                lines = [f"- **{summary}**" if section.kind is Kind.DISRUPTIVE else f"- {summary}"]
                lines += [f"  - {_inline(line)}" for line in (*entry.places, *entry.details)]
                yield heading + "\n".join(lines) + "\n"
            heading = ""


def _table(table: Table) -> str:
    rows = [(_inline(table.clusters), "Before", "After", "Change"), (":--", "--:", "--:", "--:")]
    rows += [(_inline(shift.name), *_figures(shift)) for shift in table.shifts]
    return "".join("| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |\n" for row in rows)


def _diff(plan: Plan, room: int) -> str:
    shown, omitted = [], []
    for file in plan.files:
        diff = file.diff(plan.folder) if room > 0 else ""
        size = _size(diff) + 2 * len(_ticks(diff))
        if size <= room:
            shown.append(diff)
            room -= size
        else:
            omitted.append(f"{file.overlay}/{file.path}")
    text = f"\n<details>\n<summary>Diff of the overlays: {count(len(plan.files), 'file')}</summary>\n\n"
    if shown:
        fence = "``" + _ticks("".join(shown))
        text += f"{fence}diff\n{''.join(shown)}{fence}\n\n"
    text += "</details>\n"
    if omitted:
        names = _inline(listing(omitted, most=5)[:400])
        text += f"\n**Left out for length:** the diff of {count(len(omitted), 'file')}: {names}\n"
    return text


def _inline(text: str) -> str:
    """Return text as Markdown. Each word that is not plain prose becomes code, so it cannot act as markup."""
    text = printable(text)
    words = _WORD.findall(text if len(text) <= _MOST_LETTERS else f"{text[:_MOST_LETTERS]} (cut short)")
    return " ".join("→" if word == "->" else word if _PROSE.fullmatch(word) else _code(word) for word in words)


def _code(word: str) -> str:
    core = word.rstrip(".,:;") or word
    if _QUOTED.fullmatch(core):
        return word
    ticks, pad = _ticks(core), " " * ("`" in core)
    return f"{ticks}{pad}{core}{pad}{ticks}{word[len(core) :]}"


def _ticks(text: str) -> str:
    """Return a run of backticks that is longer than any in the text."""
    return "`" + max(re.findall("`+", text), default="")


def _size(text: str) -> int:
    return len(text.encode())


def as_json(plan: Plan) -> str:
    document = {
        "base": plan.base,
        "disruptive": plan.is_disruptive,
        "changes": [_change(cluster, change) for cluster, change in plan.every_change],
        "capacity": [{"cluster": name, **shift._asdict()} for name, found in plan.capacity.items() for shift in found],
        "files": [f"{file.overlay}/{file.path}" for file in plan.files],
        "notes": plan.notes,
        **(plan.live.fields if plan.live else {}),
    }
    return json.dumps(document, indent=2) + "\n"


def _change(cluster: str, change: Change) -> dict[str, object]:
    members = change.members
    return {
        "cluster": cluster,
        "kind": change.topic or change.kind.value,
        "summary": change.summary + (f" ({_extent([members])})" if members else ""),
        "details": change.details,
        "disruptive": change.kind is Kind.DISRUPTIVE,
        "drain": change.drains,
        "nodes": members.names if members else (),
        "nodeCount": members.number if members else 0,
        "batches": members.batches if members else None,
    }
