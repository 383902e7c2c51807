from pathlib import Path

import click

from ..wording import count
from . import common, output


@click.command("import", short_help="Print the inventory of a running cluster.")
@click.argument("files", nargs=-1, metavar="[FILE]...", type=common.DUMP)
@common.cluster_options
def command(files: tuple[Path, ...], context: str | None, kubeconfig: Path | None) -> None:
    """Print the inventory of a running cluster. Comments and stderr list what could not be determined.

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
    output.document(imported.inventory)
    for note in imported.notes:
        output.tell(note, "note")
    output.tell(f"Imported {count(imported.nodes, 'node')} into {count(imported.pools, 'pool')}.")
