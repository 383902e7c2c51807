from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ..errors import GpugenError
from ..wording import count, listing
from . import common, output

if TYPE_CHECKING:
    from ..model import Cluster
    from ..render.folder import Folder


@click.command("render", short_help="Check the inventories, then write their overlays.")
@common.paths_argument
@common.overlays_option
@click.option("--check", is_flag=True, help="Write nothing; print a diff and exit 1 if the overlays are stale.")
@common.templates_option
def command(paths: tuple[Path, ...], overlays: Path, check: bool, templates: Path | None) -> None:
    """Check the inventories, then write their overlays. On any error, nothing is written.

    PATH is an inventory or a folder of them (default: inventories). A folder stands for the whole fleet, so the
    overlay of a cluster that is no longer in it is removed, unless its inventory is elsewhere in the repository.
    Files that gpugen did not write are left alone.

    \b
    Examples:
      gpugen render
      gpugen render inventories/prod.yaml
      gpugen render --check
    """
    from ..render import argocd
    from ..render.folder import Folder

    folder = Folder(overlays)
    folder.refuse_downgrade()  # first, because an inventory for a newer gpugen may have keys that this one rejects
    clusters = () if _is_emptied(paths, folder) else common.checked_clusters(paths, "Nothing was written.")
    for caution in argocd.cautions(clusters, overlays):
        output.tell(caution, "note")
    waiting = functools.partial(output.tell, f"Waiting for another render of {overlays}.")
    with contextlib.nullcontext() if check and not overlays.exists() else folder.locked(waiting):
        _render(clusters, paths, folder, check, templates)


def _is_emptied(paths: Sequence[Path], folder: Folder) -> bool:
    """Return whether the fleet's last inventory has been removed. Git removes its folder with it."""
    from ..inventory import loading, search

    def is_empty(path: Path) -> bool:
        return not loading.in_folder(path) if path.is_dir() else path == folder.path.parent / "inventories"

    if not all(map(is_empty, paths)):
        return False
    names = folder.names()
    return not search.inventories_named(names, paths, folder.path) if names else search.is_empty_fleet(paths)


def _render(
    clusters: Sequence[Cluster], paths: Sequence[Path], folder: Folder, check: bool, templates: Path | None
) -> None:
    from ..inventory import search
    from ..render import overlays as rendering
    from ..render.folder import ARGOCD, BASE

    if not check:
        folder.recover()
    overlays, shared = folder.path, {BASE, ARGOCD}
    present = folder.names()
    others = set(present) - shared - {cluster.name for cluster in clusters}
    staying = others
    if not all(path.is_file() for path in paths):
        elsewhere = search.inventories_named(others, [path for path in paths if not path.is_file()], overlays)
        if staying := set(elsewhere):
            files = listing(sorted(map(os.path.relpath, elsewhere.values())), most=4)
            output.tell(f"Left alone what was rendered from {files}.")
    kept = {path: text for path, text in folder.read(ARGOCD).items() if Path(path).stem in staying}
    wanted = rendering.render(clusters, templates, kept) if clusters else {}
    changes = folder.changes({name: {} for name in present if name not in staying} | wanted)
    changed = sorted({change.overlay for change in changes})

    if check:
        output.result("".join(change.diff(overlays.as_posix()) for change in changes))
        if changes:
            raise GpugenError(f"{overlays} is stale for {listing(changed)}. Run `gpugen render` and commit the result.")
    elif BASE in changed and staying:
        raise GpugenError(
            f"this would change {overlays / BASE}, which the other clusters share. Render the whole folder, "
            "or all the fleet's folders in one command."
        )
    elif changes:
        folder.write(changes)
        output.tell(f"Rendered {count(len(clusters), 'cluster')}; changed in {overlays}: {listing(changed)}.")
        if removed := sorted(others - staying):
            output.tell(
                f"Removed {listing(removed)}, as no inventory in {listing(map(str, paths), 'or')} has that name. That "
                "undoes nothing on a cluster: gpugen's edits stay, unless its last sync had `pools: {}` and no other "
                "sections."
            )
        return
    output.tell(f"{overlays} is up to date for {count(len(clusters), 'cluster')}.")
