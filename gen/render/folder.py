"""The overlays folder on disk. Each overlay lists the files that gpugen wrote, and no others are ever touched."""

import contextlib
import shutil
import signal
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from ..errors import GpugenError

LISTING = ".gpugen"
_LISTING_HEADER = "# The files that `gpugen render` wrote here. It replaces and removes only these.\n"
_SCRATCH = ".gpugen-scratch"


class Change(NamedTuple):
    overlay: str
    path: str
    before: str | None
    after: str | None

    def diff(self, folder: str) -> str:
        import difflib

        name = f"{folder}/{self.overlay}/{self.path}"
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
        """The overlays that gpugen wrote."""
        listings = self.path.glob(f"*/{LISTING}")
        return sorted(listing.parent.name for listing in listings if not listing.parent.is_symlink())

    def read(self, name: str) -> dict[str, str]:
        """The text of gpugen's own files in one overlay, with line ends as git stores them."""
        listing = self._file(name, LISTING)
        lines = listing.read_text("utf-8", "replace").splitlines() if listing.is_file() else []
        files = {path: self._file(name, path) for path in lines if path and not path.startswith("#")}
        return {path: file.read_text("utf-8", "replace") for path, file in files.items() if file.is_file()}

    def changes(self, overlays: Mapping[str, Mapping[str, str]]) -> list[Change]:
        """What writing these overlays would change. An empty one is removed."""
        before, after = {}, {}
        for name, files in overlays.items():
            listing = self._file(name, LISTING)
            before[name], after[name] = self.read(name), dict(files)
            if listing.exists():
                before[name][LISTING] = listing.read_text("utf-8", "replace")
            if files:
                after[name][LISTING] = _LISTING_HEADER + "".join(f"{path}\n" for path in sorted(files))
            for path in files.keys() - before[name].keys() if listing.parent.exists() else ():
                if obstacle := _obstacle(self._file(name, path), files[path]):
                    raise GpugenError(
                        f"{obstacle} is in the way, and gpugen did not write it. Move it, or render elsewhere with -o."
                    )
        return differences(before, after)

    def recover(self) -> None:
        """Put back an overlay that a killed render had moved aside, with the user's own files in it."""
        scratch = self.path / _SCRATCH
        if scratch.is_symlink() or (scratch / "old").is_symlink():
            raise GpugenError(f"{scratch} is a link, which gpugen does not follow. Remove it.")
        for old in scratch.glob("old/*"):
            if not (self.path / old.name).exists():
                old.rename(self.path / old.name)
        if scratch.exists():
            shutil.rmtree(scratch)

    def write(self, changes: list[Change]) -> None:
        """Build each changed overlay aside, then swap them all in, so that none is ever half written."""
        new, old, gone = (self.path / _SCRATCH / part for part in ("new", "old", "gone"))
        names = sorted({change.overlay for change in changes})
        old.mkdir(parents=True)
        gone.mkdir()
        try:
            for name in names:
                if (self.path / name).exists():
                    shutil.copytree(self.path / name, new / name, symlinks=True)
            for change in changes:
                _apply(change, new / change.overlay)
            with _uninterrupted():
                for name in names:
                    stays = any((new / name).iterdir())
                    if (self.path / name).exists():  # one that goes for good must not be recovered, half deleted
                        (self.path / name).rename(old / name if stays else gone / name)
                    if stays:
                        (new / name).rename(self.path / name)
        finally:
            self.recover()

    def _file(self, name: str, path: str) -> Path:
        """A pull request can edit a listing or add a link. Neither may lead out of the overlay."""
        file = self.path
        for part in (name, *path.split("/")):
            file /= part
            if part in ("", ".", "..") or not part.isprintable() or set(part) & set("\\:") or file.is_symlink():
                message = f"{self.path / name}: {path!r} is a link or leads out of the overlay"
                raise GpugenError(f"{message}. Remove the link, or that line of {LISTING}.")
        return file


def _obstacle(file: Path, text: str) -> Path | None:
    """What would have to make way for a new file. One that already holds this text is adopted."""
    if file.exists():
        return file if file.is_dir() or file.read_text("utf-8", "replace") != text else None
    return next((folder for folder in file.parents if folder.is_file()), None)


def _apply(change: Change, overlay: Path) -> None:
    file = overlay / change.path
    if change.after is not None:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(change.after.encode())
        return
    file.unlink()
    for folder in file.parents:
        if folder == overlay or any(folder.iterdir()):
            break
        folder.rmdir()


@contextlib.contextmanager
def _uninterrupted() -> Iterator[None]:
    """The swap takes moments; Ctrl-C in the middle would leave some clusters old and some new."""
    handlers = {number: signal.signal(number, signal.SIG_IGN) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
