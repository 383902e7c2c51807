"""One day of a cluster's GPU history, and the folder in which days are saved.

Users keep these files for years. For any change to the records, raise VERSION and go on reading the earlier ones.
"""

import json
import os
import secrets
from datetime import date
from pathlib import Path
from typing import Annotated, NamedTuple

import msgspec
from msgspec import Meta, Struct

from ..text import limits

VERSION = 1
STEP_SECONDS = 300
STEPS = 24 * 3600 // STEP_SECONDS
"""A day's steps. Each is sampled at its end."""
STEP_HOURS = STEP_SECONDS / 3600

BUSY, IDLE, UNKNOWN = "B", "I", "?"
GPU_BUSY, GPU_IDLE = "b", "i"
"""From a metric of the whole GPU, which says nothing about one slice or partition of it."""

Step = Annotated[int, Meta(ge=0, le=STEPS)]
Count = Annotated[int, Meta(ge=0, le=1_000_000)]


class _Record(Struct, frozen=True, omit_defaults=True, rename="camel", forbid_unknown_fields=True, gc=False):
    pass


class Span(_Record, frozen=True):
    """The steps from `start` up to, but without, `end`."""

    start: Step
    end: Step

    def __post_init__(self) -> None:
        if self.start >= self.end:
            raise ValueError("a span ends before it starts")


class Device(_Record, frozen=True):
    """What one unit of a resource was."""

    gpu: str | None
    """The model, if it is known."""
    size: str
    """`whole`, a MIG profile, or an AMD compute mode."""
    replicas: Count
    gpus: Annotated[float, Meta(gt=0, le=1)]
    """Its part of a GPU."""


class Supply(Span, frozen=True):
    """One resource of one node. All of a node's resources start a new span when one of them changes."""

    node: str
    resource: str
    allocatable: Count
    capacity: Count
    """With the unhealthy devices."""
    replicas: Count | None = None
    """The node's label `nvidia.com/gpu.replicas`, where Prometheus has it."""
    pool: str | None = None
    device: Device | None = None


class Request(Span, frozen=True):
    """What a pod held of one resource or, without a `node`, waited for."""

    namespace: str
    pod: str
    resource: str
    count: Count
    node: str | None = None
    activity: Annotated[str, Meta(pattern=r"\A[BIbi?]*\Z")] = ""
    """A letter for each step, or nothing if no step was measured."""
    peak_mebibytes: Annotated[int, Meta(ge=0)] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.activity) not in (0, self.end - self.start):
            raise ValueError("an activity is not as long as its span")


class Day(_Record, frozen=True):
    version: int
    date: date
    covered: list[Span]
    """When kube-state-metrics was scraped."""
    queued: list[Span]
    """When jobs waited in a queue."""
    supplies: list[Supply]
    requests: list[Request]
    warnings: list[str] = []
    """Why the server's answer may be incomplete. Such a day is never saved."""

    @property
    def extent(self) -> tuple[bool, int]:
        """Whether it has GPUs, and its steps with data. Of two readings, the one with the greater extent is kept.

        One without GPUs may have come from another cluster's server.
        """
        return bool(self.supplies), sum(span.end - span.start for span in self.covered)


class Unreadable(Exception):
    """A saved day cannot be used. The message names the file and the cause."""


class Damaged(Unreadable):
    """No release of gpugen could use it."""


class Folder(NamedTuple):
    """The saved days of one cluster. Several clusters can share a folder."""

    path: Path
    cluster: str

    def file(self, day: date) -> Path:
        return self.path / f"{self.cluster}-{day}.json"

    def read(self, day: date) -> Day | None:
        """Return the day, or None if it was never saved."""
        file = self.file(day)
        try:
            if file.stat().st_size > limits.DAY_BYTES:
                raise Unreadable(f"{file} is larger than {limits.DAY_BYTES // 2**20} MiB")
            document = json.loads(file.read_bytes())
            if msgspec.convert(document, _Versioned).version > VERSION:
                raise Unreadable(f"{file} was saved by a later release, so upgrade gpugen")
            saved = msgspec.convert(document, Day)
        except FileNotFoundError:
            return None
        except OSError as error:
            raise Unreadable(f"{file} cannot be read: {error.strerror}") from None
        except (ValueError, RecursionError, msgspec.ValidationError) as error:
            raise Damaged(f"{file} is damaged: {error}") from None
        if saved.date != day:
            raise Damaged(f"{file} holds another day, {saved.date}")
        return saved

    def write(self, day: Day) -> None:
        """Save the day, so that neither a crash nor a second run can leave half a file."""
        self.path.mkdir(parents=True, exist_ok=True)
        staged = self.path / f".{secrets.token_hex(8)}.tmp"
        try:
            with staged.open("xb") as stream:
                stream.write(msgspec.json.encode(day) + b"\n")
                stream.flush()
                os.fsync(stream.fileno())
            staged.replace(self.file(day.date))
        finally:
            staged.unlink(missing_ok=True)

    def set_aside(self, day: date) -> Path:
        """Rename a damaged file, which may still hold more than the day that replaces it."""
        return self.file(day).replace(self.file(day).with_suffix(".damaged"))


class _Versioned(Struct):
    version: Annotated[int, Meta(ge=1)]
