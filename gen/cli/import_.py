from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from ..wording import count

DUMP = click.Path(exists=True, dir_okay=False, allow_dash=True, path_type=Path)


def cluster_options(command: Callable[..., Any]) -> Callable[..., Any]:
    kubeconfig = click.Path(exists=True, dir_okay=False, path_type=Path)
    command = click.option("--kubeconfig", type=kubeconfig, help="The kubeconfig file to use.")(command)
    return click.option("--context", metavar="NAME", help="The kubeconfig context; default: the current one.")(command)


@click.command("import", short_help="Print the inventory of a running cluster.")
@click.argument("files", nargs=-1, metavar="[FILE]...", type=DUMP)
@cluster_options
def command(files: tuple[Path, ...], context: str | None, kubeconfig: Path | None) -> None:
    """Print the inventory of a running cluster. What cannot be told is said in comments and on stderr.

    FILE is the output of `oc get ... -o json` or `-o yaml`, and `-` is stdin. Give the Nodes and, for an exact
    result, the ClusterPolicy or DeviceConfig with the ConfigMaps that it names. Without a FILE, the cluster is read
    through kubectl or oc, and nothing on it is changed.

    \b
    Examples:
      gpugen import > inventories/prod.yaml
      gpugen import --context lab > inventories/lab.yaml
      gpugen import nodes.json operators.yaml
      oc get nodes -o json | gpugen import -
    """
    from ..live import dump, importing, kubectl

    if files and (context or kubeconfig):
        raise click.UsageError("give dumps or a cluster, not both")
    imported = importing.inventory_of(dump.load(files) if files else kubectl.Kubectl(context, kubeconfig).dump())
    click.echo(imported.inventory.encode(), nl=False)
    for note in imported.notes:
        click.echo(f"{click.style('note', fg='yellow', bold=True)}: {note}", err=True)
    click.echo(f"Imported {count(imported.nodes, 'node')} into {count(imported.pools, 'pool')}.", err=True)
