"""What a plan compares with: a commit, or another folder of inventories."""

import contextlib
import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from ... import fleet, yamlfile
from ...errors import Missing
from ...findings import Mistake
from ...inventory import loading, search
from ...inventory.repository import Repository, root_of
from ...render.folder import ARGOCD, BASE, Folder
from ...render.overlays import Overlay
from ...source import File, Position, Value
from ...wording import quoted
from . import git


class Base(NamedTuple):
    title: str
    overlays: Path
    loaded: fleet.Fleet = fleet.Fleet((), (), ())
    committed: Mapping[str, Overlay] = {}
    """The overlays of the commit, which are what Argo CD has applied."""
    version: str | None = None
    """The version of gpugen that rendered them."""
    kept: Overlay | None = None
    """The Applications of the clusters that the plan leaves out. None if it covers the whole fleet."""


def load(name: str, paths: Sequence[Path], overlays: Path) -> Base:
    """Load these inventories as they are in a commit or folder.

    As in git, a ref wins over a folder of the same name.
    """
    first = paths[0]
    root = root_of(first if first.is_file() else first / "any.yaml")
    in_git = (root / ".git").exists()
    if in_git and not name.startswith((".", "/")) and (commit := git.find_commit(root, name)):
        return _from_commit(root, commit, f"{name} ({commit[:7]})", paths, overlays)
    if name and Path(name).is_dir():
        return _from_folder(Path(name), paths, overlays)
    if not in_git:
        raise Missing(
            f"there is no {quoted(name)} to compare with, as {first} is in no git repository. "
            "Run `git init`, or name a folder of inventories with --base."
        )
    if name == "HEAD":
        return Base("a repository without commits", overlays)
    cure = "Check the spelling, or fetch it."
    if git.is_shallow(root):
        cure = "This clone is shallow: fetch the ref, or clone in full (`fetch-depth: 0`, or `GIT_DEPTH: 0` on GitLab)."
    raise Missing(f"{quoted(name)} is neither a commit of this repository nor a folder. {cure}")


def inventories_at(path: Path) -> list[Path]:
    """Return the inventories at a path. A missing path has none, because `plan` reports deleted inventories."""
    return loading.in_folder(path) if path.is_dir() else [path] * path.exists()


def _named_clusters(paths: Sequence[Path]) -> set[str] | None:
    """Return the clusters that these files name, or None if a path is a folder, even a deleted one."""
    if any(path.is_dir() or not (path.suffix or path.exists()) for path in paths):
        return None
    return {path.stem for path in paths}


def _from_folder(folder: Path, paths: Sequence[Path], overlays: Path) -> Base:
    named = _named_clusters(paths)
    files = loading.discover([folder]) if any(folder.iterdir()) else []
    loaded = fleet.load(file for file in files if named is None or file.stem in named)
    return Base(f"the folder {folder}", overlays, loaded)


def _from_commit(root: Path, commit: str, title: str, paths: Sequence[Path], overlays: Path) -> Base:
    inside = [_from_root(root, path) for path in paths]
    if outside := [path for path, relative in zip(paths, inside, strict=True) if ".." in relative.parts]:
        raise Missing(f"{outside[0]} is not in the repository {root}. Plan one repository at a time.")
    with tempfile.TemporaryDirectory(prefix="gpugen-") as scratch:
        copy = Path(scratch)
        export = git.Export(root, commit, copy)
        entries = [entry for path in inside for entry in export.entries(path)]
        inventories = export.copy([*inside, *(entry for entry in entries if entry.suffix.lower() in loading.SUFFIXES)])
        files = [file for path in inside for file in inventories_at(copy / path)]
        _copy_named_files(export, copy, inventories)

        folder = _from_root(root, overlays)
        export.copy(export.entries(folder, recursive=True))
        rendered = Folder(copy / folder)
        left_out = _left_out({*rendered.names(), *(file.stem for file in files)} - {BASE, ARGOCD}, paths, overlays)
        committed = {name: rendered.read(name) for name in rendered.names() if name not in left_out}
        kept = {path: text for path, text in committed.get(ARGOCD, {}).items() if Path(path).stem in left_out}
        loaded = fleet.load((file for file in files if file.stem not in left_out), root=copy)
        return Base(title, overlays, loaded, committed, rendered.version(), kept if left_out else None)


def _left_out(clusters: set[str], paths: Sequence[Path], overlays: Path) -> set[str]:
    """Return those of the commit's clusters whose overlays `render` would leave alone, given these paths."""
    if (named := _named_clusters(paths)) is not None:
        return clusters - named
    others = clusters - {file.stem for path in paths for file in inventories_at(path)}
    return set(search.inventories_named(others, [path for path in paths if not path.is_file()], overlays))


def _from_root(root: Path, path: Path) -> Path:
    """Return the path from the repository's root. A linked inventory keeps its own name, which is the cluster's."""
    real = path.resolve() if path.is_dir() else path.parent.resolve() / path.name
    return Path(os.path.relpath(real, root))


def _copy_named_files(export: git.Export, copy: Path, inventories: list[Path]) -> None:
    """Copy the files that the inventories name. Copying no others keeps `plan` quick in a large repository."""
    repository = Repository(copy)
    base_files: set[Path] = set()
    while inventories:
        extended: set[Path] = set()
        for path in inventories:
            with contextlib.suppress(Mistake):  # the loader reports it
                content = repository.read(copy / path, Position(File(path))).content
                document, _ = yamlfile.parse(File(path, content))
                extended.update(map(repository.named_by, _references(document, "extends")))
                base_files.update(map(repository.named_by, _references(document, "baseFile")))
        inventories = export.copy(extended)
    export.copy(base_files)


def _references(mapping: Value, key: str) -> Iterator[Value]:
    yield from (item for item in mapping[key] if isinstance(item.data, str))
    for _, value in mapping.items():
        yield from _references(value, key)
