"""Turns the bytes of a dump into plain values. JSON and YAML may both hold several documents."""

import itertools
import json
import mmap
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click
import msgspec
from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from ..text import limits
from ..text.errors import GpugenError
from ..text.wording import printable, quoted

STDIN = "-"
SAVE_AGAIN = "Save it again with `oc get ... -o json`, and nothing else in the file."

_CHUNK_BYTES = 1024**2
_TYPED_CHARACTERS = 500_000
_JSON_START = re.compile(rb'\s*(\{\s*["}]|\[\s*[{\]])')
_JOINT = re.compile(rb"(?m)(?:^|(?<=[}\]]))(?:\xef\xbb\xbf|---)+(?=\s*(?:[{\[]|\Z))")
"""What comes between JSON documents that were joined as YAML is, or that each began with a byte order mark."""
_MALFORMED = re.compile(r"JSON is malformed: (.*) \(byte (\d+)\)")
_INTEGER = re.compile("0|-?[1-9][0-9]{0,17}")
_CONSTANTS = dict.fromkeys(("", "~", "null", "Null", "NULL")) | {"true": True, "false": False}
_FLAGS = {
    spelling: word in ("true", "yes", "on")
    for word in ("true", "yes", "on", "false", "no", "off")
    for spelling in (word, word.title(), word.upper())
}
"""What kubectl, which reads YAML 1.1, takes for true and false."""
_SLIPS = (
    (r"^```", "Remove the lines of backticks, which came with a copy from Markdown."),
    (r"^ *(//|/\*)", "Remove the comment, as JSON allows none."),
    (r"^ *\t", "Indent with spaces, not tabs."),
    (r":\xa0|^ *\xa0", "Replace the no-break space, as pasted from a web page, with a plain one."),
)


Content = bytes | bytearray | mmap.mmap


class BadInput(GpugenError):
    """A dump or a tool's output cannot be read."""

    def __init__(self, problem: str, cure: str = "") -> None:
        super().__init__(f"{problem}. {cure}" if cure else problem)
        self.problem = problem


class CutShort(BadInput):
    """The text ends in the middle of a value."""


class Located(dict[str, Any]):
    """A YAML mapping that remembers where it starts."""

    __slots__ = ("line",)
    line: int


class Integer(str):
    """A whole number that was written without quotes. It stays text until `plain` is asked for it."""

    __slots__ = ()


class Flag(str):
    """A word such as `True` or `no` that was written without quotes. It too stays text until then."""

    __slots__ = ()


def plain(value: Any) -> Any:
    """Return a parsed value as the API server gives it, with its whole numbers and flags as such."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [plain(item) for item in value]
    if isinstance(value, Flag):
        return _FLAGS[value]
    return int(value) if isinstance(value, Integer) and _INTEGER.fullmatch(value) else value


def read(path: Path, most: int) -> Content:
    """Return the bytes of a file, or of stdin for `-`. A regular file is mapped, and so is read only as it is used."""
    content = bytearray()
    with click.open_file(path, "rb") as file:
        size = 0 if str(path) == STDIN else path.stat().st_size  # a pipe's is 0 too
        if 0 < size <= most:
            return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        while chunk := file.read(_CHUNK_BYTES):
            content += chunk
            if max(size, len(content)) > most:
                break
    if max(size, len(content)) > most:
        raise BadInput(f"{name_of(path)} is larger than {most // 1024**2:,} MiB", "Save only what the command reads.")
    return content


def release(content: Content) -> None:
    """Give back the memory of what has been read of a mapped file. The system reads it again if it is needed."""
    if isinstance(content, mmap.mmap) and sys.platform != "win32":
        content.madvise(mmap.MADV_DONTNEED)


def name_of(path: Path) -> str:
    return "stdin" if str(path) == STDIN else str(path)


def decode(content: Content, name: str) -> str:
    try:
        return str(content, json.detect_encoding(bytes(content[:4])))
    except UnicodeDecodeError as error:
        line = _line_at(content, error.start)
        raise BadInput(f"{name}:{line}: this is not text in UTF-8 or UTF-16", "Save it as UTF-8.") from None


def as_utf8(content: Content, name: str) -> Content:
    return content if json.detect_encoding(bytes(content[:4])) == "utf-8" else decode(content, name).encode()


def is_json(content: Content) -> bool:
    return bool(_JSON_START.match(content))


def parse(content: Content, name: str, cure: str = SAVE_AGAIN) -> list[Any]:
    """Return every document in this UTF-8. A fraction stays the text that was written."""
    if is_json(content):
        return parse_json(content, msgspec.json.Decoder(float_hook=str), name, cure)
    return _yaml_documents(decode(content, name), name, cure)


def parse_json(content: Content, decoder: msgspec.json.Decoder[Any], name: str, cure: str = SAVE_AGAIN) -> list[Any]:
    """Return every document as the decoder reads it."""
    try:
        return decoder.decode_lines(content)
    except msgspec.ValidationError as error:
        raise BadInput(printable(f"{name}: {_misfit(error)}"), cure) from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        failure = str(error)
    except RecursionError:
        raise BadInput(f"{name}: values nest more than {limits.DUMP_NESTING} deep", cure) from None
    if "truncated" in failure:
        raise CutShort(f"{name}:{_line_at(content, len(content))}: the JSON is cut short", cure)
    malformed = _MALFORMED.fullmatch(failure)
    if not malformed:
        decode(content, name)  # bytes that are no UTF-8 are refused here, with their line
        raise BadInput(f"{name}: this is not valid JSON: {failure}", cure)
    problem, position = malformed[1], int(malformed[2])
    if _JOINT.match(content, position) or _JOINT.match(content, position - 1):
        return parse_json(_JOINT.sub(b"", content), decoder, name, cure)
    if problem.startswith("trailing comma"):
        problem = "a comma comes before a closing bracket"
    raise BadInput(f"{name}:{_line_at(content, position)}: this is not valid JSON: {problem}", cure)


def _misfit(error: msgspec.ValidationError) -> str:
    """Return the place in its document at which a decoder refused a value, and why."""
    problem, _, path = str(error).rpartition(" - at `$")
    if not problem.startswith((" ", ".")):  # msgspec's own words
        problem = " should be a list" if problem.startswith("Expected `array") else f" cannot be read: {problem}"
    place = re.sub(r"^\[\d+\]\.?", "", path.removesuffix("`"))
    return (place or "this document") + problem


def _line_at(content: Content, position: int) -> int:
    starts = range(0, position, _CHUNK_BYTES)
    return 1 + sum(content[start : min(start + _CHUNK_BYTES, position)].count(b"\n") for start in starts)


def _yaml_documents(text: str, name: str, cure: str) -> list[Any]:
    # libyaml refuses some valid YAML that people type. The other parser is too slow for what only tools write.
    for pure in (False, True) if len(text) <= _TYPED_CHARACTERS else (False,):
        try:
            return _Builder(YAML(typ="safe", pure=pure).parse(text), name, cure).documents()
        except MarkedYAMLError as error:
            line, problem = error.problem_mark.line + 1, error.problem
        except (YAMLError, ValueError, OverflowError, AssertionError) as error:
            line, problem = text.count("\n", 0, getattr(error, "position", 0)) + 1, str(error).partition("\n")[0]
    # A parser often fails a line or two after the mistake.
    lines = text.split("\n", line)
    for number in range(min(line, len(lines)), max(line - 3, 0), -1):
        if advice := next((advice for slip, advice in _SLIPS if re.search(slip, lines[number - 1])), None):
            line, cure = number, advice
            break
    raise BadInput(f"{name}:{line}: this is neither JSON nor valid YAML: {problem}", cure)


def _unquoted(text: str) -> Any:
    if text in _CONSTANTS:
        return _CONSTANTS[text]
    if text.isdecimal():
        return Integer(text)
    return Flag(text) if text in _FLAGS else text


class _Builder:
    """Builds values from parser events, so that a limit stops the work before it has used the time or memory."""

    def __init__(self, stream: Iterator[Any], name: str, cure: str) -> None:
        self.stream, self.name, self.cure = stream, name, cure
        self.anchors: dict[str, tuple[Any, int]] = {}
        self.written = self.aliased = 0

    def documents(self) -> list[Any]:
        return [self.build(next(self.stream), 0) for e in self.stream if type(e) is events.DocumentStartEvent]

    def until(self, end: type) -> Iterator[Any]:
        """Yield the first event of each value in a sequence or a mapping. The caller reads the value's others."""
        return itertools.takewhile(lambda event: type(event) is not end, self.stream)

    def build(self, event: Any, depth: int) -> Any:
        kind, before = type(event), self.written + self.aliased
        if kind is events.AliasEvent:
            return self.recall(event)
        self.written += 1
        value: Any
        if kind is events.ScalarEvent:
            value = event.value if event.style else _unquoted(event.value)
        elif depth >= limits.DUMP_NESTING:
            raise self.error(event, f"values nest more than {limits.DUMP_NESTING} deep")
        elif kind is events.SequenceStartEvent:
            value = [self.build(item, depth + 1) for item in self.until(events.SequenceEndEvent)]
        else:
            value = self.mapping(event, depth + 1)
        if event.anchor:
            self.anchors[event.anchor] = value, self.written + self.aliased - before
        return value

    def mapping(self, start: Any, depth: int) -> Located:
        mapping = Located()
        mapping.line = start.start_mark.line + 1
        for event in self.until(events.MappingEndEvent):
            key = self.build(event, depth)
            if not isinstance(key, str):
                raise self.error(event, "a key must be text")
            if key in mapping:
                raise self.error(event, f"{quoted(key)} is set twice", "Put a line `---` between two dumps in a file.")
            mapping[str(key)] = self.build(next(self.stream), depth)
        merged = mapping.pop("<<", [])
        for part in merged if isinstance(merged, list) else [merged]:
            if not isinstance(part, dict):
                raise self.error(start, "<< merges only mappings")
            mapping.update({key: value for key, value in part.items() if key not in mapping})
        return mapping

    def recall(self, alias: Any) -> Any:
        if alias.anchor not in self.anchors:
            raise self.error(alias, f"{quoted('*' + alias.anchor)} refers to no anchor above it")
        value, size = self.anchors[alias.anchor]
        self.aliased += size
        if self.aliased > limits.DUMP_ALIASED_VALUES:
            raise self.error(alias, f"aliases expand to more than {limits.DUMP_ALIASED_VALUES:,} values")
        return value

    def error(self, event: Any, problem: str, cure: str = "") -> BadInput:
        return BadInput(f"{self.name}:{event.start_mark.line + 1}: {problem}", cure or self.cure)
