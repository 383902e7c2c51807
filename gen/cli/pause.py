from pathlib import Path

import click

from . import common, output


@click.command("pause", short_help="Stop a cluster's drains, without a merge.")
@click.option("--reason", metavar="TEXT", help="The reason, which `gpugen status` shows.")
@common.cluster_options
@common.namespace_option
def command(reason: str | None, context: str | None, kubeconfig: Path | None, namespace: str | None) -> None:
    """Stop a cluster's drains, without a merge. The pause lasts through syncs, until `gpugen resume`.

    A node that is still draining is uncordoned. A node that has already been relabelled finishes its change. The
    agent still makes edits that disturb no pod.

    \b
    Examples:
      gpugen pause --reason "Training run until Friday" --context prod
    """
    from ..live.kubectl import Kubectl
    from ..operating import pausing
    from ..wording import printable

    for line in pausing.pause(Kubectl(context, kubeconfig), namespace, reason):
        output.result(f"{printable(line)}\n")
