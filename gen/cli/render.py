from pathlib import Path

import click

from ..errors import GpugenError
from ..wording import count, listing
from . import common


@click.command("render", short_help="Check the inventories, then write their overlays.")
@common.paths_argument
@common.overlays_option
@click.option("--check", is_flag=True, help="Write nothing; print a diff and exit 1 if the overlays are stale.")
@common.templates_option
def command(paths: tuple[Path, ...], overlays: Path, check: bool, templates: Path | None) -> None:
    """Check the inventories, then write their overlays. On any error, nothing is written.

    PATH is an inventory or a folder of them (default: inventories). A folder stands for the whole fleet, so the
    overlay of a cluster that is no longer in it is removed. Files that gpugen did not write are left alone.

    \b
    Examples:
      gpugen render
      gpugen render inventories/prod.yaml
      gpugen render --check
    """
    from ..render import argocd
    from ..render import overlays as rendering
    from ..render.folder import Folder

    clusters = common.checked_clusters(paths, "Nothing was written.")
    for caution in argocd.cautions(clusters, overlays):
        click.echo(f"note: {caution}", err=True)
    folder = Folder(overlays)
    if not check:
        folder.recover()
    whole_fleet = any(path.is_dir() for path in paths)
    wanted = rendering.render(clusters, templates, kept=None if whole_fleet else folder.read(rendering.ARGOCD))
    others = [name for name in folder.names() if name not in wanted]
    gone = [name for name in others if whole_fleet or name == rendering.ARGOCD]
    changes = folder.changes(wanted | {name: {} for name in gone})
    changed = sorted({change.overlay for change in changes})

    if check:
        click.echo("".join(change.diff(overlays.as_posix()) for change in changes), nl=False)
        if changes:
            raise GpugenError(f"{overlays} is stale for {listing(changed)}. Run `gpugen render` and commit the result.")
    elif rendering.BASE in changed and len(gone) < len(others):
        raise GpugenError(
            f"this would change {overlays / rendering.BASE}, which the other clusters share. Render the whole folder."
        )
    elif changes:
        folder.write(changes)
        click.echo(f"Rendered {count(len(clusters), 'cluster')}; changed in {overlays}: {listing(changed)}.", err=True)
        if removed := [name for name in gone if name != rendering.ARGOCD]:
            click.echo(
                f"Removed {listing(removed)}, as no inventory in {listing(map(str, paths), 'or')} has that name. That "
                "undoes nothing on a cluster: to uninstall, first sync it with no pools and no other sections.",
                err=True,
            )
        return
    click.echo(f"{overlays} is up to date for {count(len(clusters), 'cluster')}.", err=True)
