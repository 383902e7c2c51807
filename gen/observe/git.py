"""What a plan compares with: a commit, or another folder of inventories.

Only git's object store is read: no checkout, index, hook or filter is involved.
"""

import io
import os
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from .. import process
from ..inventory import repository
from ..inventory.repository import Repository, root_of
from ..model.products import Products
from ..render import fleet
from ..render.folder import ARGOCD, BASE, Folder
from ..render.overlays import Overlay
from ..text import limits
from ..text.errors import GpugenError, Missing
from ..text.source import File, Position
from ..text.wording import quoted

MOST_BYTES = 512 * 2**20


class _Object(NamedTuple):
    id: str
    type: str
    size: int


def _find_commit(root: Path, ref: str) -> str | None:
    """Return the id of the commit that a ref names, or None if the repository has no such commit."""
    try:
        found = _git(root, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}")
    except process.CommandFailed as failure:
        if failure.stderr:  # `--quiet` silences only an unknown name
            raise Missing(f"git cannot read {quoted(ref)} in {root}: {failure.stderr}") from None
        return None
    return None if found.startswith(b"^") else found.decode().strip()  # `^main` excludes a commit, and names none


class _Checkout(Repository):
    """A folder that fills with the files of one commit as they are read, so that a large repository costs no time."""

    def __init__(self, source: Path, commit: str, folder: Path) -> None:
        super().__init__(folder)
        self._source, self._commit = source, commit
        self._bytes_left = MOST_BYTES

    def read(self, path: Path, blame: Position) -> File:
        self.copy([Path(os.path.relpath(path, self.root))])
        return super().read(path, blame)

    def entries(self, path: Path, *, recursive: bool = False) -> list[Path]:
        """Return the paths in a folder of the commit. A folder that is not there has none."""
        tree = _look_up(self._source, self._commit, [path]).get(path)
        if not tree or tree.type != "tree":
            return []
        names = _git(self._source, "ls-tree", "-z", "--name-only", *["-r"] * recursive, tree.id)
        return [path / os.fsdecode(name) for name in names.split(b"\0") if name]

    def copy(self, paths: Iterable[Path]) -> None:
        """Copy those that are files and not yet here. A link becomes a copy of its target, so none leads outside."""
        wanted = [path for path in paths if _is_inside(path) and not os.path.lexists(self.root / path)]
        if wanted:
            self._copy(self._source, self._commit, wanted, self.root)

    def _copy(self, source: Path, commit: str, paths: list[Path], into: Path) -> None:
        found = _look_up(source, commit, paths)
        blobs = {path: blob for path, blob in found.items() if blob.type == "blob"}
        self._bytes_left -= sum(min(blob.size, limits.FILE_BYTES) for blob in blobs.values())
        if self._bytes_left < 0:
            raise GpugenError(f"the commit's files take more than {MOST_BYTES // 2**20} MiB. Check PATH and -o.")
        ids = "".join(f"{blob.id}\n" for blob in blobs.values() if blob.size <= limits.FILE_BYTES)
        contents = io.BytesIO(_git(source, "cat-file", "--batch=", stdin=ids.encode()))
        for path, blob in blobs.items():
            (into / path).parent.mkdir(parents=True, exist_ok=True)
            with (into / path).open("wb") as file:
                if blob.size > limits.FILE_BYTES:
                    file.truncate(limits.FILE_BYTES + 1)  # the loader refuses it by its size alone
                else:
                    file.write(contents.read(blob.size + 2)[1:-1])  # each lies between two newlines
        for path in (path for path in paths if path not in found):
            if submodule := _submodule_of(source, commit, path):
                folder, clone, pinned = submodule
                self._copy(clone, pinned, [path.relative_to(folder)], into / folder)


def _submodule_of(root: Path, commit: str, path: Path) -> tuple[Path, Path, str] | None:
    """Return the submodule that holds a path, a clone of it that has its pinned commit, and that commit."""
    entries = _git(root, "--literal-pathspecs", "ls-tree", "-z", commit, "--", *map(Path.as_posix, path.parents[:-1]))
    for pinned, name in re.findall(r"160000 commit (\w+)\t([^\0]+)", os.fsdecode(entries)):
        if Path(name) in path.parents:
            clone = next((each for each in _clones(root, commit, Path(name)) if _find_commit(each, pinned)), None)
            return (Path(name), clone, pinned) if clone else None
    return None


def _clones(root: Path, commit: str, folder: Path) -> Iterator[Path]:
    """Yield a submodule's checkout, and then its git folder, which outlasts `git rm`, `git mv` and `deinit`."""
    if (root / folder / ".git").exists():
        yield root / folder
    try:
        settings = _git(root, "config", "--null", "--list", f"--blob={commit}:.gitmodules")
    except process.CommandFailed:  # the commit has no such file, or a broken one
        return
    for name, path in re.findall(r"submodule\.([^\0\n]+)\.path\n([^\0]+)", os.fsdecode(settings)):
        if Path(path) == folder and _is_inside(Path(name)):
            kept = os.fsdecode(_git(root, "rev-parse", "--git-path", f"modules/{name}")).removesuffix("\n")
            if _is_git_folder(root / kept):
                yield root / kept


def _look_up(root: Path, commit: str, paths: Iterable[Path]) -> dict[Path, _Object]:
    wanted = [path for path in paths if _is_inside(path)]
    request = "".join(f"{commit}:{'/'.join(path.parts)}\n" for path in wanted)
    answers = io.BytesIO(_git(root, "cat-file", "--batch-check", "--follow-symlinks", stdin=request.encode()))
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


def load(name: str, paths: Sequence[Path], overlays: Path, products: Products) -> Base:
    """Load these inventories as they are in a commit or folder.

    As in git, a ref wins over a folder of the same name.
    """
    first = paths[0]
    root = root_of(first if first.is_file() else first / "any.yaml")
    in_git = (root / ".git").exists()
    may_be_ref = in_git and not name.startswith((".", "/"))
    commit = _find_commit(root, name) if may_be_ref else None
    if commit:
        return _from_commit(root, commit, f"{name} ({commit[:7]})", paths, overlays, products)
    if name and Path(name).is_dir():
        return _from_folder(Path(name), paths, overlays, products)
    if not in_git:
        raise Missing(
            f"there is no {quoted(name)} to compare with, as {first} is in no git repository. "
            "Run `git init`, or name a folder of inventories with --base."
        )
    if name == "HEAD":
        return Base("a repository without commits", overlays)
    cure = "Check the spelling, or fetch it."
    if _git(root, "rev-parse", "--is-shallow-repository").strip() == b"true":
        cure = "This clone is shallow: fetch the ref, or clone in full (`fetch-depth: 0`, or `GIT_DEPTH: 0` on GitLab)."
    raise Missing(f"{quoted(name)} is neither a commit of this repository nor a folder. {cure}")


def inventories_at(path: Path) -> list[Path]:
    """Return the inventories at a path. A missing path has none, because `plan` reports deleted inventories."""
    return repository.in_folder(path) if path.is_dir() else [path] * path.exists()


def _named_clusters(paths: Sequence[Path]) -> set[str] | None:
    """Return the clusters that these files name, or None if a path is a folder, even a deleted one."""
    if any(path.is_dir() or not (path.suffix or path.exists()) for path in paths):
        return None
    return {path.stem for path in paths}


def _from_folder(folder: Path, paths: Sequence[Path], overlays: Path, products: Products) -> Base:
    named = _named_clusters(paths)
    files = repository.discover([folder]) if any(folder.iterdir()) else []
    loaded = fleet.load((file for file in files if named is None or file.stem in named), products)
    return Base(f"the folder {folder}", overlays, loaded)


def _from_commit(
    root: Path, commit: str, title: str, paths: Sequence[Path], overlays: Path, products: Products
) -> Base:
    inside = [_from_root(root, path) for path in paths]
    if outside := [path for path, relative in zip(paths, inside, strict=True) if ".." in relative.parts]:
        raise Missing(f"{outside[0]} is not in the repository {root}. Plan one repository at a time.")
    with tempfile.TemporaryDirectory(prefix="gpugen-") as scratch:
        checkout, folder = _Checkout(root, commit, Path(scratch)), _from_root(root, overlays)
        entries = [entry for path in inside for entry in checkout.entries(path)]
        checkout.copy([*inside, *(entry for entry in entries if entry.suffix.lower() in repository.SUFFIXES)])
        files = [file for path in inside for file in inventories_at(checkout.root / path)]
        checkout.copy(checkout.entries(folder, recursive=True))
        rendered = Folder(checkout.root / folder)
        left_out = _left_out({*rendered.names(), *(file.stem for file in files)} - {BASE, ARGOCD}, paths, overlays)
        committed = {name: rendered.read(name) for name in rendered.names() if name not in left_out}
        kept = {path: text for path, text in committed.get(ARGOCD, {}).items() if Path(path).stem in left_out}
        loaded = fleet.load((file for file in files if file.stem not in left_out), products, checkout)
        return Base(title, overlays, loaded, committed, rendered.version(), kept if left_out else None)


def _left_out(clusters: set[str], paths: Sequence[Path], overlays: Path) -> set[str]:
    """Return those of the commit's clusters whose overlays `render` would leave alone, given these paths."""
    named = _named_clusters(paths)
    if named is not None:
        return clusters - named
    others = clusters - {file.stem for path in paths for file in inventories_at(path)}
    return set(repository.inventories_named(others, [path for path in paths if not path.is_file()], overlays))


def _from_root(root: Path, path: Path) -> Path:
    """Return the path from the repository's root. A linked inventory keeps its own name, which is the cluster's."""
    real = path.resolve() if path.is_dir() else path.parent.resolve() / path.name
    return Path(os.path.relpath(real, root))
