from pathlib import Path

import click

from . import common


@click.command("resume", short_help="End a pause, and a canary's manual soak.")
@common.cluster_options
@common.namespace_option
def command(context: str | None, kubeconfig: Path | None, namespace: str | None) -> None:
    """End a pause, and the soak of every canary that waits for a person. Then start a run of the agent.

    Windows and timed soaks still hold.

    \b
    Examples:
      gpugen resume --context prod
    """
    from ..live.kubectl import Kubectl
    from ..operating import steering
    from ..wording import printable

    for line in steering.resume(Kubectl(context, kubeconfig), namespace):
        click.echo(printable(line))
