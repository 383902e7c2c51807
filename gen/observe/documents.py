"""Turns the bytes of a dump into plain values. JSON and YAML may both hold several documents."""

import functools
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click
from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from ..text import limits
from ..text.errors import GpugenError
from ..text.wording import quoted

STDIN = "-"
SAVE_AGAIN = "Save it again with `oc get ... -o json`, and nothing else in the file."

_CHUNK_BYTES = 1024**2
_TYPED_CHARACTERS = 500_000
_BETWEEN_DOCUMENTS = re.compile(r"(?:[\s\ufeff]|---)*")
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


class BadInput(GpugenError):
    """A dump or a tool's output cannot be read."""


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


def read(path: Path, most: int = limits.DUMP_BYTES) -> str:
    """Return the text of a file, or of stdin for `-`."""
    content = bytearray()
    with click.open_file(path, "rb") as file:
        size = 0 if str(path) == STDIN else path.stat().st_size  # a pipe's is 0 too
        while max(size, len(content)) <= most and (chunk := file.read(_CHUNK_BYTES)):
            content += chunk
    if max(size, len(content)) > most:
        raise BadInput(f"{name_of(path)} is larger than {most // 1024**2:,} MiB. Save only what the command reads.")
    return decode(content, name_of(path))


def name_of(path: Path) -> str:
    return "stdin" if str(path) == STDIN else str(path)


def decode(content: bytes | bytearray, name: str) -> str:
    try:
        return content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise BadInput(f"{name}:{line}: this is not text in UTF-8 or UTF-16. Save it as UTF-8.") from None


def is_json(text: str) -> bool:
    return bool(re.match(r'\s*(\{\s*["}]|\[\s*[{\]])', text))


def parse(text: str, name: str, cure: str = SAVE_AGAIN) -> list[Any]:
    """Return every document. Numbers stay the text that was written."""
    return list(_json_documents(text, name, cure)) if is_json(text) else _yaml_documents(text, name, cure)


def _json_documents(text: str, name: str, cure: str) -> Iterator[Any]:
    decoder = json.JSONDecoder(parse_int=functools.cache(Integer), parse_float=str)
    position = 0
    while (gap := _BETWEEN_DOCUMENTS.match(text, position)) and gap.end() < len(text):
        try:
            document, position = decoder.raw_decode(text, gap.end())
        except json.JSONDecodeError as error:
            rest = text[error.pos :].rstrip()
            if error.pos > gap.end() and "\n" not in rest and not rest.endswith(("}", "]")):
                raise CutShort(f"{name}:{error.lineno}: the JSON is cut short. {cure}") from None
            is_trailing = rest.startswith(("}", "]")) and text[: error.pos].rstrip().endswith(",")
            problem = "a comma comes before a closing bracket" if is_trailing else error.msg
            raise BadInput(f"{name}:{error.lineno}: this is not valid JSON: {problem}. {cure}") from None
        except RecursionError:
            raise BadInput(f"{name}: values nest more than {limits.DUMP_NESTING} deep. {cure}") from None
        yield document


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
    raise BadInput(f"{name}:{line}: this is neither JSON nor valid YAML: {problem}. {cure}")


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

    def build(self, event: Any, depth: int) -> Any:
        kind, before = type(event), self.written + self.aliased
        if kind is events.AliasEvent:
            return self.recall(event)
        self.written += 1
        value: Any
        if kind is events.ScalarEvent:
            value = event.value if event.style else _unquoted(event.value)
        elif depth >= limits.DUMP_NESTING:
            raise self.error(event, f"values nest more than {limits.DUMP_NESTING} deep. {self.cure}")
        elif kind is events.SequenceStartEvent:
            value = []
            while type(item := next(self.stream)) is not events.SequenceEndEvent:
                value.append(self.build(item, depth + 1))
        else:
            value = self.mapping(event, depth + 1)
        if event.anchor:
            self.anchors[event.anchor] = value, self.written + self.aliased - before
        return value

    def mapping(self, start: Any, depth: int) -> Located:
        mapping = Located()
        mapping.line = start.start_mark.line + 1
        while type(event := next(self.stream)) is not events.MappingEndEvent:
            key = self.build(event, depth)
            if not isinstance(key, str):
                raise self.error(event, f"a key must be text. {self.cure}")
            if (key := str(key)) in mapping:
                raise self.error(event, f"{quoted(key)} is set twice. Put a line `---` between two dumps in a file.")
            mapping[key] = self.build(next(self.stream), depth)
        merged = mapping.pop("<<", [])
        for part in merged if isinstance(merged, list) else [merged]:
            if not isinstance(part, dict):
                raise self.error(start, f"<< merges only mappings. {self.cure}")
            mapping.update({key: value for key, value in part.items() if key not in mapping})
        return mapping

    def recall(self, alias: Any) -> Any:
        if alias.anchor not in self.anchors:
            raise self.error(alias, f"{quoted('*' + alias.anchor)} refers to no anchor above it. {self.cure}")
        value, size = self.anchors[alias.anchor]
        self.aliased += size
        if self.aliased > limits.DUMP_ALIASED_VALUES:
            raise self.error(alias, f"aliases expand to more than {limits.DUMP_ALIASED_VALUES:,} values. {self.cure}")
        return value

    def error(self, event: Any, message: str) -> BadInput:
        return BadInput(f"{self.name}:{event.start_mark.line + 1}: {message}")
