"""Finds the inventories, and the files that each may read: those of its own repository."""

import itertools
import os
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from ..text import limits, yamlfile
from ..text.errors import Missing
from ..text.findings import Finding, Mistake
from ..text.source import File, Position, Value
from ..text.wording import quoted

SUFFIXES = (".yaml", ".yml")
SCHEMA_FILE = "gpugen.schema.json"


def work_tree(folder: Path) -> Path | None:
    """Return the git work tree that holds the folder, or None. A link in one work tree never leads to another."""
    named, real = Path(os.path.normpath(folder.absolute())), Path(os.path.realpath(folder))
    before_links = list(itertools.takewhile(lambda path: not path.is_symlink(), reversed((named, *named.parents))))
    candidates = (*reversed(before_links), real, *real.parents)
    return next((path for path in candidates if (path / ".git").exists()), None)


def root_of(inventory: Path) -> Path:
    """Return the git work tree that holds the inventory or, without git, the parent of the inventory's folder."""
    return work_tree(inventory.parent) or inventory.parent.resolve().parent


class Repository:
    """Reads each file once, however many clusters share it."""

    def __init__(self, root: Path) -> None:
        self.root = root.resolve()
        self._documents: dict[Path, tuple[Value, list[Finding]]] = {}

    def named_by(self, reference: Value) -> Path:
        """Return the path that an `extends` or `baseFile` value names. Backslashes are accepted, for Windows users."""
        folder = reference.position.file.path.parent
        return Path(os.path.normpath(folder / reference.data.replace("\\", "/")))

    def read(self, path: Path, blame: Position) -> File:
        try:
            real = Path(os.path.realpath(path))
            if not real.is_relative_to(self.root) or ".git" in map(str.lower, real.relative_to(self.root).parts):
                message = f"{quoted(path)} leads outside the repository's own files"
                raise Mistake("outside-repository", blame, message, "commit the file, and name it by a relative path")
            if not real.is_file():
                cure = "correct the path, which is relative to the file that holds it"
                raise Mistake("unreadable-file", blame, f"there is no file {quoted(path)}", cure)
            if real.stat().st_size > limits.FILE_BYTES:
                message = f"{path} is larger than {limits.FILE_BYTES // 2**20} MiB"
                raise Mistake("too-large", blame, message, "check that it is the right file; write hosts as ranges")
            return File(path, real.read_bytes())
        except (OSError, ValueError) as error:
            message = f"cannot read {quoted(path)}: {getattr(error, 'strerror', error)}"
            raise Mistake("unreadable-file", blame, message, "check the path and the file's permissions") from None

    def document(self, path: Path, blame: Position) -> tuple[Value, list[Finding]]:
        if path not in self._documents:
            self._documents[path] = yamlfile.parse(self.read(path, blame))
        return self._documents[path]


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
