"""What the agent wrote on a node, and what stood there before: the record in its annotation `gpugen/owned`."""

from __future__ import annotations

from typing import NamedTuple

from .documents import Json


class Claim(NamedTuple):
    value: str
    before: str | None
    """None if there was no such label or taint."""


class Claims(NamedTuple):
    labels: dict[str, Claim]
    taints: dict[str, Claim]
    """By key and effect."""

    @classmethod
    def from_json(cls, record: Json) -> Claims:
        return cls(*({key: Claim(**claim) for key, claim in record.get(part, {}).items()} for part in cls._fields))

    def to_json(self) -> Json:
        return {part: {key: claim._asdict() for key, claim in found.items()} for part, found in self._asdict().items()}
