from pathlib import Path

import click

from . import common


@click.command("pause", short_help="Stop a cluster's drains, without a merge.")
@click.option("--reason", metavar="TEXT", help="Why, for whoever runs `gpugen status` next.")
@common.cluster_options
@common.namespace_option
def command(reason: str | None, context: str | None, kubeconfig: Path | None, namespace: str | None) -> None:
    """Stop a cluster's drains, without a merge. No sync undoes this; `gpugen resume` does.

    A node that is only draining is uncordoned, and one that has been relabelled finishes. Edits that disturb no pod
    go on.

    \b
    Examples:
      gpugen pause --reason "Training run until Friday" --context prod
    """
    from ..live.kubectl import Kubectl
    from ..operating import steering
    from ..wording import printable

    for line in steering.pause(Kubectl(context, kubeconfig), namespace, reason):
        click.echo(printable(line))
