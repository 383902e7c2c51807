"""Reads YAML into Values. Every scalar stays the text that was typed; the schema decides what is a number."""

import functools
import re
from collections.abc import Iterator
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.cyaml import CBaseLoader
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.reader import Reader, ReaderError

from . import limits
from .findings import Finding, Mistake
from .source import File, Position, Value
from .wording import quoted

BLANK = ""
"""The data of `key:` with nothing after it. An explicit `null` or `~` is None."""

_NULLS = frozenset({"~", "null", "Null", "NULL"})
_STAR_CURE = 'a value that starts with * needs quotes: "*/15 * * * *"'
_SLIPS = (
    (r"^ *\t", "indent with spaces, not tabs"),
    (r"^[^#]*\xa0", "this line has a no-break space, as pasted from a web page; type a plain one"),
    (r"^```", "remove the lines of backticks, which came with a copy from Markdown"),
    (r"^(<{7}|={7}|>{7})", "finish resolving the merge conflict"),
    (r"^[^#\"']*[\[{][^#\"']*\w-?\[\d|^ *- \[[\d,-]+\]\S", 'here a host range needs quotes: "gpu-[01-04]"'),
    (r": +\*[/ ]", _STAR_CURE),
    (r"^ *\w+:\S", "put a space after the colon"),
    (r"^[^#]*\t", "use spaces, not tabs"),
)


def parse(file: File) -> tuple[Value, list[Finding]]:
    """Return the file's one document, and a finding for each repeated key. Raise Mistake if it is not YAML."""
    try:
        return _Composer(file, iter(CBaseLoader(file.content).get_event, None)).document()
    except (YAMLError, UnicodeError):
        pass  # libyaml refuses some valid YAML, such as [key:NoSchedule], so the slower parser has the last word
    try:
        return _Composer(file, YAML(typ="safe", pure=True).parse(file.content)).document()
    except MarkedYAMLError as error:
        raise _syntax_error(file, error) from None
    except ReaderError as error:
        line = file.content[: error.position].count(b"\n") + 1
        raise Mistake(
            "syntax",
            Position(file, line),
            f"this file is not plain text in UTF-8 or UTF-16: {error.reason}",
            "save it as UTF-8, without control characters",
        ) from None
    except (ValueError, OverflowError, AssertionError) as error:  # escapes past Unicode, unknown %YAML versions
        raise Mistake("syntax", Position(file), f"this is not valid YAML: {error}", "correct the file") from None


def syntax_problem(text: str) -> str | None:
    """Return why libyaml, whose port kustomize uses, refuses these documents, or None if it does not."""
    try:
        list(YAML(typ="safe").parse(text))
    except MarkedYAMLError as error:
        return f"line {error.problem_mark.line + 1}: {error.problem}"
    except YAMLError as error:
        return str(error)
    return None


def source_line(position: Position) -> str | None:
    """Return the line as it was typed, if the file is text."""
    lines = _lines(position.file.content)
    return lines[position.line - 1] if position.line <= len(lines) else None


@functools.lru_cache(maxsize=4)
def _lines(content: bytes) -> list[str]:
    try:
        text: str = Reader(content).buffer
    except ReaderError:
        return []
    return re.split("\r\n|[\r\n\x85\u2028\u2029]", text.strip("\ufeff\0"))


def _syntax_error(file: File, error: MarkedYAMLError) -> Mistake:
    mark = error.problem_mark
    is_unclosed = "end" in str(error.problem) or "simple key" in str(error.context)
    if is_unclosed and error.context_mark and "block" not in error.context:
        mark = error.context_mark  # where the bracket or quote opens
    position = Position(file, mark.line + 1, mark.column + 1)
    message = f"this is not valid YAML: {error.problem}"
    # A parser often stumbles one line after the slip.
    for place in (position, Position(file, max(position.line - 1, 1))):
        line = (source_line(place) or "")[:1000]
        for pattern, cure in _SLIPS:
            if re.search(pattern, line):
                return Mistake("syntax", place, message, cure)
    cure = "check the indentation, brackets and quotes here and just above; quote a value that holds ': ' or ' #'"
    return Mistake("syntax", position, message, cure)


def _joined_surrogates(text: str, position: Position) -> str:
    """Join the two escapes with which JSON writes a character past U+FFFF."""
    try:
        return text.encode("utf-16", "surrogatepass").decode("utf-16")
    except UnicodeError:
        raise Mistake(
            "syntax", position, "a \\u escape here is half a character", "type the character itself"
        ) from None


class _Composer:
    """Builds Values from parser events, so that a limit stops a hostile file before it costs anything."""

    def __init__(self, file: File, parsed: Iterator[Any]) -> None:
        self.file = file
        self.events = parsed
        self.anchors: dict[str, Value] = {}
        self.size = 0
        """The values so far, with every alias expanded."""
        self.duplicates: list[Finding] = []

    def document(self) -> tuple[Value, list[Finding]]:
        starts = (event for event in self.events if isinstance(event, events.DocumentStartEvent))
        values = [self.value(next(self.events), 0) for _ in starts]
        first, *others = [value for value in values if value.data != BLANK] or [Value({}, Position(self.file))]
        if others:
            raise Mistake(
                "syntax",
                others[0].position,
                "a second YAML document starts here",
                "keep one document in a file: remove the `---` above, or move the rest to a file of its own",
            )
        return first, self.duplicates

    def value(self, event: Any, depth: int) -> Value:
        start, end = event.start_mark, event.end_mark
        width = end.column - start.column if end.line == start.line and end.column > start.column else 1
        position = Position(self.file, start.line + 1, start.column + 1, width)
        if isinstance(event, events.AliasEvent):
            return self.alias(event.anchor, position, depth)

        if event.tag and not event.tag.startswith(("tag:yaml.org,2002:", "!!")):
            cure = "write the value out; `extends` shares values between files"
            raise Mistake("syntax", position, f"gpugen does not know the tag {event.tag}", cure)
        data: Any
        if isinstance(event, events.ScalarEvent):
            data = event.value
            self.count(data, depth, position)
            if not data.isascii():
                data = _joined_surrogates(data, position)
            elif data in _NULLS and event.implicit[0] and not event.style:
                data = None
        else:
            self.count("", depth, position)
            is_list = isinstance(event, events.SequenceStartEvent)
            data = self.sequence(depth + 1) if is_list else self.mapping(depth + 1)
        value = Value(data, position)
        if event.anchor:
            self.anchors[event.anchor] = value
        return value

    def sequence(self, depth: int) -> list[Value]:
        return [self.value(item, depth) for item in self.until(events.SequenceEndEvent)]

    def alias(self, anchor: str, position: Position, depth: int) -> Value:
        if anchor not in self.anchors:
            cure = _STAR_CURE if anchor.startswith("/") else f"mark an earlier value with &{anchor}"
            raise Mistake("syntax", position, f"*{anchor} refers to no finished anchor above it", cure)
        self.count_again(self.anchors[anchor], depth, position)
        return self.anchors[anchor]

    def mapping(self, depth: int) -> dict[str, Value]:
        own: dict[str, Value] = {}
        merged: dict[str, Value] = {}
        for event in self.until(events.MappingEndEvent):
            key = self.value(event, depth)
            value = self.value(next(self.events), depth)
            if not isinstance(key.data, str):
                raise Mistake(
                    "syntax", key.position, "a key must be text", "put quotes round it, and fill in any {{ }}"
                )
            if key.data == "<<":
                for part in value:
                    if not isinstance(part.data, dict):
                        raise Mistake("syntax", key.position, "<< merges only mappings", "write `<<: *anchor`")
                    merged = part.data | merged
            elif key.data in own:
                first = own[key.data].key
                message = f"{quoted(key.data)} is set twice, here and on line {first.line}"
                self.duplicates.append(
                    Finding("duplicate-key", key.position, message, "remove or rename one of them", also=first)
                )
            else:
                own[key.data] = Value(value.data, key.position if value.data == BLANK else value.position, key.position)
        return merged | own

    def until(self, end: type) -> Iterator[Any]:
        for event in self.events:
            if isinstance(event, end):
                return
            yield event

    def count_again(self, value: Value, depth: int, alias: Position) -> None:
        """Count all that an alias stands for. The limit on values also bounds the time that this takes."""
        self.count(value.data if isinstance(value.data, str) else "", depth, alias)
        for key, item in value.items():
            self.count(key, depth + 1, alias)
            self.count_again(item, depth + 1, alias)
        if isinstance(value.data, list):
            for item in value:
                self.count_again(item, depth + 1, alias)

    def count(self, text: str, depth: int, position: Position) -> None:
        """Count one value, which has this text if it is a scalar. Raise Mistake if it is past a limit."""
        self.size += 1 + len(text) // limits.CHARACTERS_PER_VALUE
        if depth > limits.INVENTORY_NESTING:
            message = f"values nest more than {limits.INVENTORY_NESTING} deep"
            raise Mistake("too-large", position, message, "look for brackets that are never closed")
        if self.size > limits.VALUES_PER_FILE:
            message = f"this file holds more than {limits.VALUES_PER_FILE:,} values once its aliases are expanded"
            raise Mistake("too-large", position, message, "write hosts as ranges, and do not nest aliases")
