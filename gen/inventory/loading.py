"""Finds inventory files and reads each into a Cluster."""

import re
from collections.abc import Iterable
from pathlib import Path

from .. import schema
from ..errors import Missing
from ..findings import Finding, Mistake
from ..model import Cluster
from ..source import File, Position
from . import extends, validation
from .report import Report
from .repository import Repository
from .sections import ClusterReader

SUFFIXES = (".yaml", ".yml")
_RESERVED_NAMES = ("base", "argocd")


def discover(paths: Iterable[Path]) -> list[Path]:
    """Return the inventory files among these files and directly inside these folders, each once."""
    found: dict[Path, Path] = {}
    for path in paths:
        if not path.exists():
            raise Missing(f"{path} does not exist. Name an inventory file or folder, or start one with `gpugen init`.")
        files = in_folder(path) if path.is_dir() else [path]
        if not files:
            raise Missing(f"{path} holds no inventory. Each cluster is a file NAME.yaml directly inside it.")
        folder = files[0].parent.resolve()
        for file in files:
            found.setdefault(folder / file.name, file)
    return list(found.values())


def in_folder(folder: Path) -> list[Path]:
    visible = (path for path in folder.iterdir() if not path.name.startswith("."))
    return sorted(path for path in visible if path.suffix.lower() in SUFFIXES and not path.is_dir())


def load(path: Path, repository: Repository) -> tuple[Cluster | None, list[Finding]]:
    """Return as much of the cluster as could be read, and the findings.

    The cluster is None if the file is unreadable.
    """
    report = Report()
    cluster = None
    with report.reading():
        _check_name(path)
    with report.reading():
        document = validation.validated(extends.resolve(path, repository, report), report)
        cluster = ClusterReader(document, repository, report).read(path)
    return cluster, report.findings


def _check_name(path: Path) -> None:
    position = Position(File(path))
    if path.stem.lower() in _RESERVED_NAMES:
        cure = "rename the file; shared pieces go in a subfolder such as common/"
        raise Mistake("invalid-name", position, f"a cluster cannot be called {path.stem}: gpugen uses that name", cure)
    if not re.fullmatch(schema.NAME, path.stem):
        message = f"{path.stem!r} is not a valid cluster name"
        raise Mistake("invalid-name", position, message, f"rename the file, using {schema.NAME_FORM}")
