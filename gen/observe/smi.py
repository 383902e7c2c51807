"""Reads what `amd-smi list` and `amd-smi static --partition` print, as text or JSON."""

import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from ..model.hardware.partitions import Mode
from ..text import limits
from . import documents
from .documents import BadInput, CutShort
from .fields import Field, number

COMMANDS = (("amd-smi", "list"), ("amd-smi", "static", "--partition"))

_LINE = re.compile(r"\s*([A-Za-z_]+)\s*:(.*)")
_ELISION = re.compile(r"\s*[\[<(]?\s*(\.\.\.|…|(output )?truncated|snip\b)", re.IGNORECASE)
_JSON_LINE = re.compile(r'\s*(["\]}{]|\[\s*([{\]]|$)|[0-9.]+,?\s*$)')
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_BDF = re.compile(r"([0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2})\.[0-9a-f]")
# Later releases renamed COMPUTE_PARTITION.
_SPELLINGS = {"accelerator_partition": "compute_partition"}
_KEYS = ("bdf", "compute_partition", "memory_partition", "partition_id")


class Device(NamedTuple):
    """A logical device. What the output lacks, or gives as N/A, is None."""

    number: int
    card: str | None
    """The PCI address without its function digit, which a GPU's partitions share."""
    partition_id: int | None
    mode: Mode | None


class Listing(NamedTuple):
    """The output of one command."""

    source: str
    devices: tuple[Device, ...] = ()
    tells_modes: bool = False
    truncation: str | None = None
    """How it shows that a part is missing."""


class Output(NamedTuple):
    """All that is known of one node."""

    listings: tuple[Listing, ...] = ()
    failure: str | None = None


def load(files: Iterable[tuple[str, Path]]) -> dict[str, Output]:
    """Read saved output, by node. A node may have one file for each command."""
    outputs: dict[str, Output] = {}
    for node, path in files:
        name = documents.name_of(path)
        listings = parse(documents.decode(documents.read(path, limits.SMI_BYTES), name), name)
        outputs[node] = Output(outputs.get(node, Output()).listings + listings)
    return outputs


def parse(text: str, source: str) -> tuple[Listing, ...]:
    """Return the listings in a text. It may hold the output of both commands, and the prompts around them."""
    text = _COLOUR.sub("", text)
    # Blank lines stand in for prompts and warnings, so that errors keep their line numbers.
    json = "\n".join(line if _JSON_LINE.match(line) else "" for line in text.splitlines()).encode()
    try:
        listings = tuple(_from_json(json, source) if documents.is_json(json) else _from_text(text, source))
    except CutShort:
        return (Listing(source, truncation="its JSON is cut short"),)
    if not listings:
        raise BadInput(
            f"{source} has no line `GPU: 0`. Save the output of `amd-smi list` or `amd-smi static --partition`, "
            "as text or with --json."
        )
    return listings


def _from_json(content: bytes, source: str) -> Iterator[Listing]:
    for document in documents.parse(content, source, "Save amd-smi's output again."):
        entries = Field(document, source)["gpu_data"] if isinstance(document, dict) else Field(document, source)
        blocks = []
        for entry in entries:
            fields = [*entry.items(), *entry["bus"].items(), *entry["partition"].items()]
            values = {_SPELLINGS.get(key, key): field for key, field in fields}
            blocks.append((entry["gpu"].count, {key: values[key].text for key in _KEYS if key in values}))
        if blocks:
            yield _listing(source, blocks, None)


def _from_text(text: str, source: str) -> Iterator[Listing]:
    blocks: list[tuple[int, dict[str, str]]] = []
    elision = None
    for line_number, line in enumerate(text.splitlines(), 1):
        if _ELISION.match(line):
            elision = elision or f"line {line_number} marks a gap"
        elif match := _LINE.fullmatch(line.lstrip("\ufeff")):
            key, value = _SPELLINGS.get(match[1].lower(), match[1].lower()), match[2].strip()
            if key == "gpu" and (index := number(value)) is not None:
                if blocks and index <= blocks[-1][0]:  # the next command's output
                    yield _listing(source, blocks, elision)
                    blocks, elision = [], None
                blocks.append((index, {}))
            elif blocks:
                blocks[-1][1].setdefault(key, value)
    if blocks:
        yield _listing(source, blocks, elision)


def _listing(source: str, blocks: list[tuple[int, dict[str, str]]], truncation: str | None) -> Listing:
    devices = tuple(_device(index, values) for index, values in blocks)
    first, last = blocks[0][1], blocks[-1][1]
    if gaps := [place for place, device in enumerate(devices) if device.number != place]:
        truncation = truncation or f"device {gaps[0]} is missing from its numbering"
    elif not last or first.keys() - last.keys() or _is_cut(last):
        truncation = truncation or f"it ends in the middle of device {devices[-1].number}"
    elif not ("bdf" in first or "compute_partition" in first):
        raise BadInput(f"{source} gives neither addresses nor partitions. Save `amd-smi static --partition`.")
    return Listing(source, devices, "compute_partition" in first, truncation)


def _is_cut(values: Mapping[str, str]) -> bool:
    """Return whether the last value is cut short."""
    key, value = list(values.items())[-1]
    return not value or (key == "memory_partition" and not re.fullmatch(r"NPS[0-9]|N/A", value.upper()))


def _device(index: int, values: Mapping[str, str]) -> Device:
    address = _BDF.fullmatch(values.get("bdf", "").lower())
    mode = Mode.parse(f"{values.get('compute_partition')}/{values.get('memory_partition')}")
    return Device(index, address[1] if address else None, number(values.get("partition_id", "")), mode)
