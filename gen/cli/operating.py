"""The commands that look after a running cluster."""

import sys
import time
from collections.abc import Callable, Sequence
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import click

from ..text import limits
from ..text.wording import listing, printable
from . import common, output

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_DEFAULT_DAYS = 30
_QUIET_SECONDS = 2
_dumps_option = click.option(
    "--from", "dumps", multiple=True, type=common.DUMP, metavar="FILE", help="Read a dump instead of a cluster."
)


def _only_inventory(context: click.Context, argument: click.Parameter, path: Path) -> Path:
    from ..inventory import repository

    found = repository.discover([path])
    if len(found) > 1:
        raise click.UsageError(f"{path} has several clusters; name one: {listing(map(str, found), 'or', most=4)}")
    return found[0]


_inventory_argument = click.argument(
    "inventory", default="inventories", type=click.Path(path_type=Path), callback=_only_inventory
)


def _node_files(context: click.Context, option: click.Parameter, values: tuple[str, ...]) -> list[tuple[str, Path]]:
    pairs = [value.partition("=") for value in values]
    if not all(node and file for node, _, file in pairs):
        raise click.BadParameter("write NODE=FILE, as in amd-1=amd-1.txt")
    return [(node, Path(str(common.DUMP.convert(file, option, context)))) for node, _, file in pairs]


@click.command("verify", short_help="Compare an inventory with its cluster.")
@_inventory_argument
@_dumps_option
@click.option("--amd-smi", multiple=True, metavar="NODE=FILE", callback=_node_files, help="A node's amd-smi output.")
@click.option("--exec", "exec_", is_flag=True, help="Run amd-smi in each AMD node's device-config-manager pod.")
@common.cluster_options
@common.format_option("text", "json")
def verify_command(
    inventory: Path,
    dumps: tuple[Path, ...],
    amd_smi: list[tuple[str, Path]],
    exec_: bool,
    context: str | None,
    kubeconfig: Path | None,
    format_: str,
) -> None:
    """Compare an inventory with its cluster: models, labels, taints, advertised resources and shared settings.

    It exits with 1 if they differ, and warns about whatever it could not check. With --from, no cluster is contacted.
    Nor is one with --amd-smi alone, which checks only the hardware. Both options may be repeated. With one cluster in
    inventories, INVENTORY may be left out.

    \b
    Examples:
      gpugen verify --context prod
      gpugen verify inventories/prod.yaml --from nodes.json --from operators.json
      gpugen verify inventories/lab.yaml --exec
      gpugen verify inventories/lab.yaml --amd-smi amd-1=list.txt --amd-smi amd-1=static.txt
    """
    from ..observe import dump, kubectl, smi
    from ..products import PRODUCTS
    from ..render import fleet, overlays
    from ..text.findings import has_errors
    from ..views import findings, verify
    from ..views.verify import hardware

    names_a_cluster = bool(exec_ or context or kubeconfig)
    if dumps and names_a_cluster:
        raise click.UsageError("--from reads a dump, so it cannot be used with --exec, --context or --kubeconfig")
    loaded = fleet.load([inventory], PRODUCTS)
    if loaded.broken:
        output.styled(findings.FORMATS[format_](loaded.findings))
        output.tell(f"Nothing was verified: {inventory} has errors.")
        raise click.exceptions.Exit(1)

    (cluster,) = loaded.clusters
    desired = overlays.desired_state(cluster)
    common.stop_collecting_garbage()
    outputs = smi.load(amd_smi)
    client = kubectl.Kubectl(context, kubeconfig, PRODUCTS) if names_a_cluster or not (dumps or amd_smi) else None
    seen = verify.read(cluster, desired, client or dump.load(dumps, PRODUCTS))
    if client and exec_:
        outputs |= hardware.outputs(client, desired, seen, skip=outputs)
    found = PRODUCTS.graded(verify.findings(cluster, desired, seen, outputs if exec_ or amd_smi else None))
    output.styled(findings.FORMATS[format_](found))
    output.tell(f"{verify.scope(cluster, desired, seen, outputs)} {findings.summary(found)}")
    if has_errors(found):
        raise click.exceptions.Exit(1)


@click.command("status", short_help="Say what a cluster's rollout is doing, and why.")
@click.option("--watch", is_flag=True, help="Keep refreshing until interrupted.")
@click.option("--wait", is_flag=True, help="Wait until the rollout is finished or needs a person.")
@_dumps_option
@common.cluster_options
@common.namespace_option
@common.format_option("text", "json")
def status_command(
    watch: bool,
    wait: bool,
    dumps: tuple[Path, ...],
    context: str | None,
    kubeconfig: Path | None,
    namespace: str | None,
    format_: str,
) -> None:
    """Say what a cluster's rollout is doing, what is in its way, and what to do next.

    It reads the desired state from the cluster, so it needs read access and no checkout. It exits with 1 if a
    person is needed: the agent refused a change, a node failed, or the rollout has stalled.

    \b
    Examples:
      gpugen status --context prod
      gpugen status --watch
      gpugen status --wait --format json
    """
    from ..analysis import status as statuses
    from ..observe import cluster
    from ..products import PRODUCTS
    from ..views import status as view

    if dumps and (watch or wait or context or kubeconfig):
        raise click.UsageError(
            "--from reads a dump, so it cannot be used with --watch, --wait, --context or --kubeconfig"
        )
    source = cluster.open_source(dumps, context, kubeconfig, PRODUCTS)

    def read() -> statuses.Status:
        return statuses.read(source, namespace, datetime.now(UTC))

    told = None
    for status in statuses.follow(read, output.tell, until_end=wait) if watch or wait else [read()]:
        news = view.as_json(status, indent=None) if watch else view.progress(status)
        if watch and format_ == "text" and sys.stdout.isatty():
            screen = view.as_text(status)
            click.clear()
            output.styled(screen)
        elif watch and news != told:
            output.styled(news if format_ == "json" else view.as_text(status) + "\n")
        elif wait and news != told and not (status.is_finished or status.needs_a_person):
            output.tell(news)
        told = news
    if not watch:
        output.styled(view.as_json(status) if format_ == "json" else view.as_text(status))
    if status.needs_a_person or (wait and not status.is_finished):
        raise click.exceptions.Exit(1)


@click.command("pause", short_help="Stop a cluster's drains, without a merge.")
@click.option("--reason", metavar="TEXT", help="The reason, which `gpugen status` shows.")
@common.cluster_options
@common.namespace_option
def pause_command(reason: str | None, context: str | None, kubeconfig: Path | None, namespace: str | None) -> None:
    """Stop a cluster's drains, without a merge. The pause lasts through syncs, until `gpugen resume`.

    A node that is still draining is uncordoned. A node that has already been relabelled finishes its change. The
    agent still makes edits that disturb no pod.

    \b
    Examples:
      gpugen pause --reason "Training run until Friday" --context prod
    """
    from ..observe.kubectl import Kubectl
    from ..products import PRODUCTS
    from ..views import pausing

    for line in pausing.pause(Kubectl(context, kubeconfig, PRODUCTS), namespace, reason):
        output.result(f"{printable(line)}\n")


@click.command("resume", short_help="Continue after a pause, or after a manual canary.")
@common.cluster_options
@common.namespace_option
def resume_command(context: str | None, kubeconfig: Path | None, namespace: str | None) -> None:
    """End a pause, and approve every canary that has `soak: manual`.

    Drains still wait for their windows, and for canaries with a timed soak.

    \b
    Examples:
      gpugen resume --context prod
    """
    from ..observe.kubectl import Kubectl
    from ..products import PRODUCTS
    from ..views import pausing

    for line in pausing.resume(Kubectl(context, kubeconfig, PRODUCTS), namespace):
        output.result(f"{printable(line)}\n")


@click.command("usage", short_help="Say who held, used and waited for GPUs, and what to change.")
@_inventory_argument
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
    if Prometheus has no node labels. With one cluster in inventories, INVENTORY may be left out.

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
    source = common.open_source(dumps, context, kubeconfig) if dumps or context or kubeconfig else None
    past = history.History(cluster, server, Folder(keep, cluster.name) if keep else None, source)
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


def _progress(dates: Sequence[date]) -> Callable[[date], None]:
    """Return a function that says which day is being read, at most once every few seconds."""
    told = time.monotonic()

    def announce(day: date) -> None:
        nonlocal told
        if time.monotonic() - told >= _QUIET_SECONDS:
            told = time.monotonic()
            output.tell(f"Reading {day}, day {dates.index(day) + 1} of {len(dates)}.")

    return announce
