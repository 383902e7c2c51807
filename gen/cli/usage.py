"""The command that reports on a cluster's history."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ..text import limits
from . import common, output

if TYPE_CHECKING:
    from ..model.cluster import Cluster
    from ..observe.cluster import Source

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_DEFAULT_DAYS = 30
_QUIET_SECONDS = 2


@click.command("usage", short_help="Say who held, used and waited for GPUs, and what to change.")
@click.argument("inventory", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--prometheus", "url", metavar="URL", help="The cluster's Prometheus or Thanos.")
@click.option("--token-file", type=_FILE, help="A file with a bearer token for it.")
@click.option("--ca-file", type=_FILE, help="The certificate authority that signed its certificate, in PEM.")
@click.option(
    "--days",
    type=click.IntRange(1, limits.USAGE_DAYS),
    metavar="N",
    help=f"The last N whole days in UTC; default: {_DEFAULT_DAYS}.",
)
@click.option("--month", type=click.DateTime(["%Y-%m"]), metavar="YYYY-MM", help="A month, in place of --days.")
@click.option(
    "--keep",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Save each day here, and use the days saved before.",
)
@click.option("--from", "dumps", multiple=True, type=common.DUMP, metavar="FILE", help="Read the Nodes from a dump.")
@click.option("--context", metavar="NAME", help="Read the Nodes from this kubeconfig context.")
@click.option("--kubeconfig", type=_FILE, help="Read the Nodes with this kubeconfig file.")
@common.format_option("text", "json", "csv", "html")
def usage_command(
    inventory: Path,
    url: str | None,
    token_file: Path | None,
    ca_file: Path | None,
    days: int | None,
    month: datetime | None,
    keep: Path | None,
    dumps: tuple[Path, ...],
    context: str | None,
    kubeconfig: Path | None,
    format_: str,
) -> None:
    """Report the GPU-hours that each pool offered, and that each namespace held, left idle and waited for.

    If other pools would clearly have served the same requests better, it prints that change as a diff. Without
    --prometheus it reads only the days in --keep. The Nodes are needed only for pools that do not list theirs, and only
    if Prometheus has no node labels.

    \b
    Examples:
      gpugen usage inventories/prod.yaml --prometheus http://localhost:9090 --keep ~/gpu-days
      gpugen usage inventories/prod.yaml --keep ~/gpu-days --month 2026-11 --format csv > november.csv
    """
    if not (url or keep):
        raise click.UsageError("give --prometheus URL, or --keep DIR to read the days saved there")
    if dumps and (context or kubeconfig):
        raise click.UsageError("--from reads a dump, so it cannot be used with --context or --kubeconfig")
    dates = _dates(days, month, datetime.now(UTC).date())

    from ..analysis.usage import accounting, history
    from ..observe import prometheus
    from ..observe.days import Folder
    from ..views import usage as view

    (cluster,) = common.checked_clusters([inventory])
    common.stop_collecting_garbage()
    token = prometheus.read_token(token_file) if token_file else None
    server = prometheus.Prometheus(url, token, ca_file) if url else None
    reads_nodes = dumps or context or kubeconfig
    pools = _pools_of_nodes(cluster, common.open_source(dumps, context, kubeconfig)) if reads_nodes else {}
    past = history.History(cluster, server, Folder(keep, cluster.name) if keep else None, pools)
    usage = accounting.Usage(cluster, dates, past.days(dates, _progress(dates)))
    found = view.Report(usage, past.notes)
    (output.styled if format_ == "text" else output.document)(view.FORMATS[format_](found))
    # Whoever sends a report to a file must still learn of a damaged day, and CSV has no place for notes.
    if format_ != "text":
        for note in (found.period, *found.notes) if format_ == "csv" else past.notes:
            output.tell(note, "note")


def _dates(days: int | None, month: datetime | None, today: date) -> list[date]:
    """Return the period's days that have ended."""
    if not month:
        return [today - timedelta(ago) for ago in range(days or _DEFAULT_DAYS, 0, -1)]
    if days:
        raise click.UsageError("give --days or --month, not both")
    if month.date() >= today:
        raise click.UsageError(f"no day of {month:%Y-%m} has ended yet in UTC")
    following = (month.date() + timedelta(later) for later in range(31))
    return [day for day in following if day.month == month.month and day < today]


def _pools_of_nodes(cluster: Cluster, source: Source) -> dict[str, str]:
    from ..observe.cluster import observe
    from ..render import overlays

    desired = overlays.desired_state(cluster)
    nodes = observe(source, None, pods=False).nodes
    return {name: pool.name for name, node in nodes.items() if (pool := desired.pool_of(node))}


def _progress(dates: Sequence[date]) -> Callable[[date], None]:
    """Return a function that says which day is being read, at most once every few seconds."""
    told = time.monotonic()

    def announce(day: date) -> None:
        nonlocal told
        if time.monotonic() - told >= _QUIET_SECONDS:
            told = time.monotonic()
            output.tell(f"Reading {day}, day {dates.index(day) + 1} of {len(dates)}.")

    return announce
