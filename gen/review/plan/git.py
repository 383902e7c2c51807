"""Copies files out of a commit. Only git's object store is read: no checkout, index, hook or filter is involved."""

import io
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from ... import limits, process
from ...errors import GpugenError, Missing
from ...wording import quoted

MOST_BYTES = 512 * 2**20


class _Object(NamedTuple):
    id: str
    type: str
    size: int


def find_commit(root: Path, ref: str) -> str | None:
    """Return the id of the commit that a ref names, or None if the repository has no such commit."""
    try:
        found = _git(root, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}")
    except process.CommandFailed as failure:
        if failure.stderr:  # `--quiet` silences only an unknown name
            raise Missing(f"git cannot read {quoted(ref)} in {root}: {failure.stderr}") from None
        return None
    return None if found.startswith(b"^") else found.decode().strip()  # `^main` excludes a commit, and names none


def is_shallow(root: Path) -> bool:
    return _git(root, "rev-parse", "--is-shallow-repository").strip() == b"true"


class Export:
    """A folder that fills with the files of one commit, as they are asked for. Paths are from the repository's root."""

    def __init__(self, root: Path, commit: str, folder: Path) -> None:
        self._root, self._commit, self._folder = root, commit, folder
        self._room = MOST_BYTES

    def entries(self, path: Path, *, recursive: bool = False) -> list[Path]:
        """Return the paths in a folder of the commit. A folder that is not there has none."""
        tree = self._look_up([path]).get(path)
        if not tree or tree.type != "tree":
            return []
        names = _git(self._root, "ls-tree", "-z", "--name-only", *["-r"] * recursive, tree.id)
        return [path / os.fsdecode(name) for name in names.split(b"\0") if name]

    def copy(self, paths: Iterable[Path]) -> list[Path]:
        """Copy those that are files and not yet here. A link becomes a copy of its target, so none leads outside."""
        wanted = [path for path in paths if _is_inside(path)]
        found = self._look_up(wanted)
        blobs = {
            path: blob for path, blob in found.items() if blob.type == "blob" and not (self._folder / path).exists()
        }
        self._room -= sum(min(blob.size, limits.FILE_BYTES) for blob in blobs.values())
        if self._room < 0:
            raise GpugenError(f"the commit's files take more than {MOST_BYTES // 2**20} MiB. Check PATH and -o.")
        ids = "".join(f"{blob.id}\n" for blob in blobs.values() if blob.size <= limits.FILE_BYTES)
        contents = io.BytesIO(_git(self._root, "cat-file", "--batch=", stdin=ids.encode()))
        for path, blob in blobs.items():
            (self._folder / path).parent.mkdir(parents=True, exist_ok=True)
            with (self._folder / path).open("wb") as file:
                if blob.size > limits.FILE_BYTES:
                    file.truncate(limits.FILE_BYTES + 1)  # the loader refuses it by its size alone
                else:
                    file.write(contents.read(blob.size + 2)[1:-1])  # each lies between two newlines
        return [*blobs, *self._copy_from_submodules([path for path in wanted if path not in found])]

    def _copy_from_submodules(self, paths: list[Path]) -> Iterator[Path]:
        """Copy each file as it is in the commit that its submodule was pinned to, if this clone has that commit."""
        if not (folders := sorted({folder.as_posix() for path in paths for folder in path.parents[:-1]})):
            return
        entries = _git(self._root, "--literal-pathspecs", "ls-tree", "-z", self._commit, "--", *folders)
        for pinned, name in re.findall(rb"160000 commit (\w+)\t([^\0]+)", entries):
            folder = Path(os.fsdecode(name))
            inner, commit = [path.relative_to(folder) for path in paths if folder in path.parents], pinned.decode()
            if inner and (root := next((each for each in self._clones(folder) if find_commit(each, commit)), None)):
                submodule = Export(root, commit, self._folder / folder)
                submodule._room = self._room
                yield from (folder / path for path in submodule.copy(inner))
                self._room = submodule._room

    def _clones(self, folder: Path) -> Iterator[Path]:
        """Yield a submodule's checkout, and then its git folder, which outlasts `git rm`, `git mv` and `deinit`."""
        if (self._root / folder / ".git").exists():
            yield self._root / folder
        try:
            settings = _git(self._root, "config", "--null", "--list", f"--blob={self._commit}:.gitmodules")
        except process.CommandFailed:  # the commit has no such file, or a broken one
            return
        for name, path in re.findall(r"submodule\.([^\0\n]+)\.path\n([^\0]+)", os.fsdecode(settings)):
            if Path(path) == folder and _is_inside(Path(name)):
                kept = os.fsdecode(_git(self._root, "rev-parse", "--git-path", f"modules/{name}")).removesuffix("\n")
                if _is_git_folder(self._root / kept):
                    yield self._root / kept

    def _look_up(self, paths: Iterable[Path]) -> dict[Path, _Object]:
        wanted = [path for path in paths if _is_inside(path)]
        if not wanted:
            return {}
        request = "".join(f"{self._commit}:{'/'.join(path.parts)}\n" for path in wanted)
        answers = io.BytesIO(_git(self._root, "cat-file", "--batch-check", "--follow-symlinks", stdin=request.encode()))
        found = {}
        for path in wanted:
            match answers.readline().decode().split():
                case [*_, "missing" | "submodule"]:
                    pass
                case [_, length]:  # a link that dangles, loops or leaves the repository, followed by its text
                    answers.read(int(length) + 1)
                case [object_id, object_type, size]:
                    found[path] = _Object(object_id, object_type, int(size))
        return found


def _is_inside(path: Path) -> bool:
    return not path.anchor and ".." not in path.parts and str(path).isprintable()


def _is_git_folder(path: Path) -> bool:
    return (path / "HEAD").is_file() and not (path / ".git").exists()


def _git(root: Path, *arguments: str, stdin: bytes = b"") -> bytes:
    # A submodule's git folder may still name a work tree that has gone, and git would stop at that.
    options = ["--git-dir=.", "--work-tree=."] if _is_git_folder(root) else []
    return process.run(["git", *options, *arguments], cwd=root, stdin=stdin)
