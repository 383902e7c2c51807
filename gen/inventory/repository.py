"""The files that an inventory may read: those of its own repository."""

import itertools
import os
from pathlib import Path

from ..text import limits, yamlfile
from ..text.findings import Finding, Mistake
from ..text.source import File, Position, Value
from ..text.wording import quoted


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
