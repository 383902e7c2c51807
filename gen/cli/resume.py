from pathlib import Path

import click

from . import common, output


@click.command("resume", short_help="Continue after a pause, or after a manual canary.")
@common.cluster_options
@common.namespace_option
def command(context: str | None, kubeconfig: Path | None, namespace: str | None) -> None:
    """End a pause, approve every canary that has `soak: manual`, and start a run of the agent.

    Drains still wait for their windows, and for canaries with a timed soak.

    \b
    Examples:
      gpugen resume --context prod
    """
    from ..live.kubectl import Kubectl
    from ..operating import pausing
    from ..wording import printable

    for line in pausing.resume(Kubectl(context, kubeconfig), namespace):
        output.result(f"{printable(line)}\n")
