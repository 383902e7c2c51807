"""What the agent tells people about nodes: log lines, Events, and the run's problems."""

import logging
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime

from ..core import names
from .api import Api, ApiError
from .nodes import Node

log = logging.getLogger(__name__)


def some(things: Sequence[object]) -> str:
    return ", ".join(map(str, things[:5])) + (f" and {len(things) - 5} more" if len(things) > 5 else "")


def counted(resources: Mapping[str, int]) -> str:
    return ", ".join(f"{count} {name}" for name, count in sorted(resources.items())) or "no GPUs"


def edits(before: Node, after: Node) -> str:
    lists = {
        "labelled": [f"{key}={value}" for key, value in after.labels.items() - before.labels.items()],
        "unlabelled": list(before.labels.keys() - after.labels.keys()),
        "tainted": [str(taint) for taint in after.taints - before.taints],
        "untainted": [str(taint) for taint in before.taints - after.taints],
        "left for you to remove, as they predate gpugen:": _given_back(before, after),
    }
    described = (f"{verb} {', '.join(sorted(things))}" for verb, things in lists.items() if things)
    return "; ".join(described) or "brought its records up to date"


def _given_back(before: Node, after: Node) -> list[str]:
    """The labels and taints that have left the plan, and stay because someone else wrote them first."""
    was, now = before.owned, after.owned
    labels = was.labels.keys() - now.labels.keys() - {*names.LAYOUT_LABELS.values(), names.SHARING_LABEL}
    return [
        *(f"label {key}" for key in labels if was.labels[key].before is not None and key in after.labels),
        *(f"taint {key}" for key in was.taints.keys() - now.taints.keys() if was.taints[key].before is not None),
    ]


class Journal:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._awaited: dict[str, set[str]] = {}
        """What has been logged of each node since its last Event."""
        self.problems: dict[str, str] = {}
        """By node. Each fails the run at its end."""

    def waiting(self, node: Node, awaited: str) -> None:
        if awaited not in (logged := self._awaited.setdefault(node.name, set())):
            logged.add(awaited)
            log.info("%s: waiting for %s", node.name, awaited)

    def problem(self, node: Node, message: str | None) -> None:
        """None withdraws the node's problem."""
        self.problems.pop(node.name, None)
        if message:
            self.problems[node.name] = message

    def event(self, node: Node, reason: str, message: str, *, warning: bool = False) -> None:
        """Shown by `oc describe node`. One that cannot be recorded is no reason to stop."""
        self._awaited.pop(node.name, None)
        log.log(logging.WARNING if warning else logging.INFO, "%s: %s", node.name, message)
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        event = {
            "metadata": {"generateName": "gpugen-"},
            "involvedObject": {
                "apiVersion": "v1",
                "kind": "Node",
                "name": node.name,
                "uid": node.obj["metadata"]["uid"],
            },
            "type": "Warning" if warning else "Normal",
            "reason": reason,
            "message": message,
            "source": {"component": names.AGENT},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        }
        try:
            self._api.create("/api/v1/namespaces/default/events", event)
        except ApiError as error:
            log.warning("could not record an Event: %s", error)
