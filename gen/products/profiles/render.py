"""Renders the hardware profiles."""

import json
from collections.abc import Iterator

from ...model import placement
from ...model.cluster import Cluster
from ...render.part import Output, Part, Reader
from . import PROFILE
from .inventory import ANNOTATIONS, Target, targets


def outputs(cluster: Cluster) -> Iterator[Output]:
    for target in targets(cluster):
        profile, offer, queue, _ = target
        context = {
            "kind": PROFILE,
            "profile": profile,
            "annotations": _annotations(target),
            # The dashboard offers no profile that lacks CPU or memory.
            "identifiers": [
                ("cpu", "CPU", "CPU", profile.cpu),
                ("memory", "Memory", "Memory", profile.memory),
                (offer.resource, "GPU", "Accelerator", profile.gpus._replace(most=target.most_gpus)),
            ],
            "queue": queue,
            "selector": placement.node_selector(offer.pool),
            "tolerations": placement.tolerations(offer.pool),
        }
        path, refs = f"profiles/{profile.name}.yaml", [PROFILE.named(profile.name, profile.namespace)]
        yield Output(path, "profiles/profile.yaml.j2", context, Reader.ARGO_CD, origin=profile.source.key, objects=refs)


def _annotations(target: Target) -> dict[str, str | None]:
    source = target.profile.source
    visibility = sorted(set(source.get("visibility", ())))
    annotations = {
        "display-name": target.display_name,
        "description": source.get("description"),
        "disabled": "false" if target.profile.is_enabled else "true",
        "dashboard-feature-visibility": json.dumps(visibility) if visibility else None,
    }
    return {ANNOTATIONS + key: value for key, value in annotations.items()}


PART = Part(outputs)
