"""Whether a cluster's plan fits in its ConfigMap. Only a plan that might not is rendered to find out."""

from collections.abc import Iterator

from .. import features, limits
from ..features import agent
from ..features.output import Reader
from ..findings import Finding
from ..model import Cluster


def oversized_plan(cluster: Cluster) -> Iterator[Finding]:
    """For a cluster without other errors."""
    if agent.plan_bytes_at_most(cluster) <= limits.CONFIG_MAP_BYTES:
        return
    if (size := plan_bytes(cluster)) > limits.CONFIG_MAP_BYTES:
        yield Finding(
            "plan-too-large",
            cluster.source["pools"].key,
            f"the plan takes {size:,} bytes, and its ConfigMap holds {limits.CONFIG_MAP_BYTES:,}",
            "merge like pools, and give runtimes a `base` in place of a `baseFile`",
        )


def plan_bytes(cluster: Cluster) -> int:
    from .templates import Templates  # `check` seldom needs Jinja, which is slow to import

    templates = Templates()
    files = [file for file in features.outputs(cluster) if Reader.AGENT in file.reader and not file.config_map]
    return limits.applied_bytes(
        {file.path: templates.render(file.template, {**file.context, "cluster": cluster}) for file in files}
    )
