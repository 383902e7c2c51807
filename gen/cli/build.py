from pathlib import Path

import click

from ..errors import Missing
from ..wording import suggest
from . import common, output


@click.command("build", short_help="Print what Argo CD will apply to a cluster.")
@click.argument("cluster")
@common.overlays_option
def command(cluster: str, overlays: Path) -> None:
    """Print what Argo CD will apply to a cluster, from its rendered overlay. Needs kustomize, kubectl or oc.

    \b
    Examples:
      gpugen build prod
      gpugen build argocd | oc apply -f -
    """
    from ..render import kustomize

    rendered = sorted(path.parent.name for path in overlays.glob("*/kustomization.yaml"))
    if cluster not in rendered:
        cure = suggest(cluster, rendered) if rendered else "run `gpugen render` first"
        raise Missing(f"{overlays} has no overlay {cluster}; {cure}")
    output.document(kustomize.build(overlays / cluster).decode())
