from pathlib import Path

import click

from . import common, output


@click.command("status", short_help="Say what a cluster's rollout is doing, and why.")
@click.option("--watch", is_flag=True, help="Keep refreshing until interrupted.")
@click.option("--wait", is_flag=True, help="Wait until the rollout is finished or needs a person.")
@click.option(
    "--from", "dumps", multiple=True, type=common.DUMP, metavar="FILE", help="Read a dump instead of a cluster."
)
@common.cluster_options
@common.namespace_option
@common.format_option("text", "json")
def command(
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
    import sys
    from datetime import UTC, datetime

    from ..live import observing
    from ..operating import data, text, watching
    from ..operating import status as statuses

    if dumps and (watch or wait or context or kubeconfig):
        raise click.UsageError(
            "--from reads a dump, so it cannot be used with --watch, --wait, --context or --kubeconfig"
        )
    source = observing.source(dumps, context, kubeconfig)

    def read() -> statuses.Status:
        return statuses.read(source, namespace, datetime.now(UTC))

    told = None
    for status in watching.follow(read, output.tell, until_end=wait) if watch or wait else [read()]:
        news = data.render(status, indent=None) if watch else text.progress(status)
        if watch and format_ == "text" and sys.stdout.isatty():
            screen = text.render(status)
            click.clear()
            output.styled(screen)
        elif watch and news != told:
            output.styled(news if format_ == "json" else text.render(status) + "\n")
        elif wait and news != told and not (status.is_finished or status.needs_a_person):
            output.tell(news)
        told = news
    if not watch:
        output.styled(data.render(status) if format_ == "json" else text.render(status))
    if status.needs_a_person:
        raise click.exceptions.Exit(1)
