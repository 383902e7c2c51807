"""Arguments and steps that several commands share."""

from __future__ import annotations

import gc
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from . import output

if TYPE_CHECKING:
    from ..model.cluster import Cluster
    from ..observe.cluster import Source

F = TypeVar("F", bound=Callable[..., Any])

DUMP = click.Path(exists=True, dir_okay=False, allow_dash=True, path_type=Path)
paths_argument = click.argument(
    "paths",
    nargs=-1,
    metavar="[PATH]...",
    type=click.Path(path_type=Path),
    callback=lambda _context, _parameter, paths: paths or (Path("inventories"),),
)
overlays_option = click.option(
    "-o",
    "--output",
    "overlays",
    default="overlays",
    show_default=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="The overlays folder.",
)
templates_option = click.option(
    "--templates",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="A folder whose templates replace the built-in ones of the same path.",
)
namespace_option = click.option(
    "-n", "--namespace", metavar="NAME", help="The agent's namespace. By default, gpugen looks for it."
)


def cluster_options(command: F) -> F:
    kubeconfig = click.Path(exists=True, dir_okay=False, path_type=Path)
    command = click.option("--kubeconfig", type=kubeconfig, help="The kubeconfig file to use.")(command)
    return click.option("--context", metavar="NAME", help="The kubeconfig context; default: the current one.")(command)


def format_option(*formats: str) -> Callable[[F], F]:
    return click.option(
        "--format",
        "format_",
        type=click.Choice(formats),
        default=formats[0],
        show_default=True,
        help="The output format.",
    )


def open_source(dumps: Sequence[Path], context: str | None, kubeconfig: Path | None) -> Source:
    """Return the dumps, or else the cluster, for a command that reads them once and ends."""
    from ..observe import cluster
    from ..products import PRODUCTS

    stop_collecting_garbage()
    source = cluster.open_source(dumps, context, kubeconfig, PRODUCTS)
    click.get_current_context().obj = source  # freeing it would only delay the end
    return source


def checked_clusters(paths: Sequence[Path], consequence: str = "") -> tuple[Cluster, ...]:
    """Return the clusters, after printing any findings to stderr. Exit with 1 if there are errors."""
    from ..products import PRODUCTS
    from ..render import fleet

    loaded = fleet.load(paths, PRODUCTS)
    if loaded.findings:
        from ..views import findings

        summary = findings.summary(loaded.findings) + (f" {consequence}" if loaded.broken else "")
        output.styled(findings.text(loaded.findings), err=True)
        output.tell(summary.rstrip())
    if loaded.broken:
        raise click.exceptions.Exit(1)
    return loaded.clusters


def stop_collecting_garbage() -> None:
    """Turn the collector off until the command ends. A dump is millions of values without cycles."""
    invocation = click.get_current_context()
    gc.disable()
    invocation.call_on_close(gc.enable)
    invocation.call_on_close(gc.freeze)
