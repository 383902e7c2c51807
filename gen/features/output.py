"""What a feature hands to the renderer."""

import enum
from collections.abc import Mapping
from typing import Any, NamedTuple


class Reader(enum.Flag):
    """Who reads a file, which decides how the overlay's kustomization lists it."""

    PEOPLE = 0
    ARGO_CD = enum.auto()
    AGENT = enum.auto()


class Output(NamedTuple):
    path: str
    """Inside the cluster's overlay."""
    template: str
    context: Mapping[str, Any]
    reader: Reader
    config_map: str | None = None
    """For a file that the agent reads: a ConfigMap other than the plan's."""
