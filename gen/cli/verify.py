from pathlib import Path

import click

from . import common, output
from .common import DUMP


def _node_files(context: click.Context, option: click.Parameter, values: tuple[str, ...]) -> list[tuple[str, Path]]:
    pairs = [value.partition("=") for value in values]
    if not all(node and file for node, _, file in pairs):
        raise click.BadParameter("write NODE=FILE, as in amd-1=amd-1.txt")
    return [(node, Path(str(DUMP.convert(file, option, context)))) for node, _, file in pairs]


@click.command("verify", short_help="Compare an inventory with its cluster.")
@click.argument("inventory", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--from", "dumps", multiple=True, type=DUMP, metavar="FILE", help="Read a dump instead of a cluster.")
@click.option("--amd-smi", multiple=True, metavar="NODE=FILE", callback=_node_files, help="A node's amd-smi output.")
@click.option("--exec", "exec_", is_flag=True, help="Run amd-smi in each AMD node's device-config-manager pod.")
@common.cluster_options
@common.format_option("text", "json")
def command(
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
    Nor is one with --amd-smi alone, which checks only the hardware. Both options may be repeated.

    \b
    Examples:
      gpugen verify inventories/prod.yaml --context prod
      gpugen verify inventories/prod.yaml --from nodes.json --from operators.json
      gpugen verify inventories/lab.yaml --exec
      gpugen verify inventories/lab.yaml --amd-smi amd-1=list.txt --amd-smi amd-1=static.txt
    """
    from .. import fleet
    from ..findings import has_errors
    from ..live import dump, kubectl, verifying
    from ..live.verifying import probing, settings, smi
    from ..render import overlays
    from ..review import findings

    names_a_cluster = bool(exec_ or context or kubeconfig)
    if dumps and names_a_cluster:
        raise click.UsageError("--from reads a dump, so it cannot be used with --exec, --context or --kubeconfig")
    loaded = fleet.load([inventory])
    if loaded.broken:
        output.styled(findings.FORMATS[format_](loaded.findings))
        output.tell(f"Nothing was verified: {inventory} has errors.")
        raise click.exceptions.Exit(1)

    (cluster,) = loaded.clusters
    desired = overlays.desired_state(cluster)
    outputs = smi.load(amd_smi)
    if names_a_cluster or not (dumps or amd_smi):
        client = kubectl.Kubectl(context, kubeconfig)
        seen = client.dump(expected.ref for expected in settings.expected(cluster))
        if exec_:
            outputs |= probing.outputs(client, desired, seen, skip=outputs)
    else:
        seen = dump.load(dumps)
    found = verifying.findings(cluster, desired, seen, outputs if exec_ or amd_smi else None)
    output.styled(findings.FORMATS[format_](found))
    output.tell(f"{verifying.scope(cluster, desired, seen, outputs)} {findings.summary(found)}")
    if has_errors(found):
        raise click.exceptions.Exit(1)
