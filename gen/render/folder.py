"""The overlays folder on disk. Each overlay lists the files that gpugen wrote, and no others are ever touched."""

import contextlib
import errno
import os
import re
import shutil
import signal
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from .. import __version__
from ..text import versions
from ..text.errors import GpugenError

BASE = "base"
ARGOCD = "argocd"
"""The overlays that belong to the whole fleet."""
LISTING = ".gpugen"
_LISTING_HEADER = "# The files that `gpugen render` wrote here. It replaces and removes only these.\n"
# A line in the base overlay's listing. It is not a comment, so gpugen 0.1 takes it for a bad path, quotes it and stops.
_VERSION_LINE = "needs: gpugen {} or later"
_VERSION = re.compile(_VERSION_LINE.format(f"({versions.PATTERN})"))
_FIRST_VERSION = "0.1.0"
"""The one release that recorded no version."""
_CONFLICT_MARKERS = ("<<<<<<<", "|||||||", "=======", ">>>>>>>")
_SCRATCH = ".gpugen-scratch"
_STAGED = "new"


class Change(NamedTuple):
    overlay: str
    path: str
    before: str | None
    after: str | None

    @property
    def folder(self) -> tuple[str, str]:
        """The overlay, and the file's folder inside it."""
        return self.overlay, self.path.rpartition("/")[0]

    def diff(self, folder: str) -> str:
        """Return a unified diff. The agent's program is only named, as an upgrade changes thousands of its lines."""
        import difflib

        name = f"{folder}/{self.overlay}/{self.path}"
        if (self.overlay, self.path) == (BASE, "agent.yaml"):
            return f"The agent's program differs, and is not shown: {name}\n"
        lines = difflib.unified_diff(
            (self.before or "").splitlines(),
            (self.after or "").splitlines(),
            "/dev/null" if self.before is None else f"a/{name}",
            "/dev/null" if self.after is None else f"b/{name}",
            lineterm="",
        )
        return "".join(line + "\n" for line in lines)


def differences(before: Mapping[str, Mapping[str, str]], after: Mapping[str, Mapping[str, str]]) -> list[Change]:
    changes = []
    for name in sorted({*before, *after}):
        old, new = before.get(name, {}), after.get(name, {})
        paths = sorted({*old, *new})
        changes += [Change(name, p, old.get(p), new.get(p)) for p in paths if old.get(p) != new.get(p)]
    return changes


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path

    def names(self) -> list[str]:
        """Return the names of the overlays that gpugen wrote."""
        listings = self.path.glob(f"*/{LISTING}")
        return sorted(listing.parent.name for listing in listings if not listing.parent.is_symlink())

    def read(self, name: str) -> dict[str, str]:
        """Return the text of gpugen's own files in one overlay, with line ends as git stores them."""
        files = {line: self._file(name, line) for line in self._listing(name) if not _VERSION.fullmatch(line)}
        return {path: file.read_text("utf-8", "replace") for path, file in files.items() if file.is_file()}

    def version(self) -> str | None:
        """Return the version of the gpugen that rendered this folder. None if nothing is rendered yet."""
        lines = self._listing(BASE)
        found = [match[1] for match in map(_VERSION.fullmatch, lines) if match]  # a merge conflict leaves several
        return max(found, key=versions.is_newer, default=_FIRST_VERSION) if lines else None

    def refuse_downgrade(self) -> None:
        """Raise GpugenError if a later gpugen rendered this folder, as rendering would put the old agent back."""
        version = self.version()
        if version and versions.is_newer(version):
            raise GpugenError(
                f"gpugen {versions.short(version)} rendered {self.path}, and this is {versions.short()}. Upgrade it. "
                f"To downgrade on purpose, remove the line `needs:` from {self.path / BASE / LISTING}."
            )

    def _listing(self, name: str) -> list[str]:
        """Return the lines of an overlay's listing, without comments. Both sides of a merge conflict count."""
        listing = self._file(name, LISTING)
        lines = _text_of(listing).splitlines() if listing.is_file() else []
        return [line for line in lines if line and not line.startswith(("#", *_CONFLICT_MARKERS))]

    def changes(self, overlays: Mapping[str, Mapping[str, str]]) -> list[Change]:
        """Return what writing these overlays would change. An overlay without files is removed."""
        before, after = {}, {}
        for name, files in overlays.items():
            listing = self._file(name, LISTING)
            before[name], after[name] = self.read(name), dict(files)
            if listing.exists():
                before[name][LISTING] = _text_of(listing)
            if files:
                version = [_VERSION_LINE.format(__version__)] if name == BASE else []
                after[name][LISTING] = _LISTING_HEADER + "".join(f"{line}\n" for line in [*version, *sorted(files)])
            if listing.parent.exists():
                for path in files.keys() - before[name].keys():
                    _refuse_obstacle(self._file(name, path), files[path])
        return differences(before, after)

    @contextlib.contextmanager
    def locked(self, announce_wait: Callable[[], None]) -> Iterator[None]:
        """Lock the folder against other renders. The lock leaves no file behind, and ends with the process."""
        if sys.platform == "win32":  # it cannot lock a folder
            yield
            return
        import fcntl

        is_new = not self.path.exists()
        with contextlib.ExitStack() as stack:
            while True:
                self.path.mkdir(parents=True, exist_ok=True)
                descriptor = os.open(self.path, os.O_RDONLY)
                stack.callback(os.close, descriptor)
                try:
                    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    announce_wait()
                    fcntl.flock(descriptor, fcntl.LOCK_EX)
                if os.fstat(descriptor).st_nlink:  # otherwise the previous render removed the folder
                    break
            try:
                yield
            finally:
                if is_new and not any(self.path.iterdir()):
                    self.path.rmdir()

    def recover(self) -> None:
        """Remove what a killed render had staged. Anything else in the scratch folder may be the user's."""
        scratch = self.path / _SCRATCH
        staged = scratch / _STAGED
        if scratch.is_symlink() or staged.is_symlink():
            raise GpugenError(f"{scratch} is or holds a link, which gpugen does not follow. Remove it.")
        for folder, _, _ in os.walk(staged):
            Path(folder).chmod(0o700)
        if staged.exists():
            shutil.rmtree(staged)
        with contextlib.suppress(OSError):
            scratch.rmdir()

    def write(self, changes: Sequence[Change]) -> None:
        """Write the new files to a scratch folder, then move them into place, so that a full disk changes nothing."""
        staged = self.path / _SCRATCH / _STAGED
        self._refuse_read_only(changes)
        try:
            self._stage(changes, staged)
            with _uninterrupted():
                # In this order, a render that is killed leaves no file of gpugen's unlisted, and the next finishes.
                for change in sorted(changes, key=lambda change: change.path == LISTING):
                    if change.after is None:
                        self._remove(self.path / change.overlay / change.path)
                for overlay in sorted(staged.glob("*")):
                    _move(overlay, self.path / overlay.name)
        finally:
            self.recover()

    def _refuse_read_only(self, changes: Sequence[Change]) -> None:
        """Raise OSError if a folder that is to change, or to be made, is not writable."""
        new = {name for name in {change.overlay for change in changes} if not (self.path / name).exists()}
        for parts in sorted({() if change.overlay in new else change.folder for change in changes}):
            nearest = self.path.joinpath(*parts)
            while not nearest.exists():
                nearest = nearest.parent
            if not os.access(nearest, os.W_OK):
                raise OSError(errno.EACCES, "it is read-only. Nothing was written.", nearest)

    def _stage(self, changes: Sequence[Change], staged: Path) -> None:
        try:
            for overlay, folder in sorted({change.folder for change in changes if change.after is not None}):
                staged.joinpath(overlay, folder).mkdir(parents=True, exist_ok=True)
            for change in changes:
                if change.after is not None:
                    # A fleet has thousands of files, and a Path for each is slow.
                    with open(f"{staged}/{change.overlay}/{change.path}", "wb") as file:  # noqa: PTH123
                        file.write(change.after.encode())
        except OSError as error:
            raise OSError(error.errno, f"{error.strerror}. Nothing was written.", self.path) from None

    def _remove(self, file: Path) -> None:
        """Remove a file, and the folders that this leaves empty."""
        file.unlink()
        with contextlib.suppress(OSError):
            for folder in file.relative_to(self.path).parents[:-1]:
                (self.path / folder).rmdir()

    def _file(self, name: str, path: str) -> Path:
        """Return a file's path in an overlay.

        Refuse links and paths that lead out, as a pull request can add either.
        """
        file = self.path
        for part in (name, *path.split("/")):
            file /= part
            if part in ("", ".", "..") or not part.isprintable() or set(part) & set("\\:") or file.is_symlink():
                message = f"{self.path / name}: {path!r} is a link or leads out of the overlay"
                raise GpugenError(f"{message}. Remove the link, or that line of {LISTING}.")
        return file


def _text_of(listing: Path) -> str:
    """Return a listing's text, without the byte order mark that some editors add."""
    return listing.read_text("utf-8", "replace").removeprefix("\ufeff")


def _refuse_obstacle(file: Path, text: str) -> None:
    """Raise GpugenError if a file or folder is in the way of a new file. A file with the same text is not."""
    if file.is_file() and file.read_text("utf-8", "replace") == text:
        return
    obstacle = file if file.exists() else next((folder for folder in file.parents if folder.is_file()), None)
    if obstacle:
        raise GpugenError(
            f"{obstacle} is in the way, and gpugen did not write it. Move it, or render elsewhere with -o."
        )


def _move(staged: Path, target: Path) -> None:
    """Move a file or a new folder with one rename. Into a folder that exists, move each entry, the listing first."""
    if staged.is_dir() and target.is_dir():
        for entry in sorted(staged.iterdir(), key=lambda entry: entry.name != LISTING):
            _move(entry, target / entry.name)
    else:
        staged.replace(target)


@contextlib.contextmanager
def _uninterrupted() -> Iterator[None]:
    """Ignore Ctrl-C and SIGTERM in the block, so that the brief moves never leave only some clusters updated."""
    handlers = {number: signal.signal(number, signal.SIG_IGN) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
