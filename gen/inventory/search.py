"""Looks through a repository for the inventories of given clusters."""

import os
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from .. import yamlfile
from ..findings import Mistake
from ..source import File
from .loading import SUFFIXES, in_folder
from .repository import work_tree

SCHEMA_FILE = "gpugen.schema.json"


def inventories_named(names: Collection[str], near: Iterable[Path], overlays: Path) -> dict[str, Path]:
    """Return an inventory for each of these clusters that has one, in the repositories of `near` and of `overlays`.

    Without git, the folder above stands for a folder's repository. Hidden folders and the overlays are skipped.
    """
    roots = {work_tree(folder) or folder.resolve().parent for folder in near}
    roots.add(work_tree(overlays) or overlays.resolve().parent / "inventories")
    found: dict[str, Path] = {}
    for root in sorted(roots) if names else ():
        for file in _files(root.resolve(), overlays.resolve()):
            if file.stem in names and file.suffix.lower() in SUFFIXES and _may_be_inventory(file):
                found.setdefault(file.stem, file)
    return found


def _files(root: Path, overlays: Path) -> Iterator[Path]:
    """Yield the files of the visible folders. Links are followed, but not in a circle or to a folder above the root."""
    seen = set(root.parents)
    for folder, folders, files in os.walk(root, followlinks=True):
        real = Path(os.path.realpath(folder))
        if real in seen or (real == overlays and real != root):
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if name[0] != ".")
        yield from (Path(folder, name) for name in sorted(files))


def is_empty_fleet(paths: Iterable[Path]) -> bool:
    """Return whether these are the `inventories` of a repository from `gpugen init` that has no cluster left.

    That is no mistake, so its CI must pass. Any other folder without inventories is more likely a wrong path.
    """
    return all(
        path.name == "inventories"
        and (path.parent / SCHEMA_FILE).is_file()
        and not any(path.parent.glob("overlays/*/.gpugen"))
        and not (path.is_dir() and in_folder(path))
        and not any(file.suffix.lower() in SUFFIXES and _may_be_inventory(file) for file in path.rglob("*"))
        for path in paths
    )


def _may_be_inventory(file: Path) -> bool:
    """Return whether the file looks like an inventory. An unreadable one counts, so that its overlay is kept."""
    try:
        document, _ = yamlfile.parse(File(file, file.read_bytes()))
    except (Mistake, OSError):
        return True
    return "pools" in document or "extends" in document
