"""A status as JSON. Nothing is merged or cut."""

import json
from datetime import datetime

from ..core.reasons import Reason
from ..core.states import NodeStatus
from . import advice, deployed
from .status import Status


def render(status: Status, indent: int | None = 2) -> str:
    decision, run = status.decision, status.last_run
    document = {
        "state": status.state,
        "context": status.context,
        "agentVersion": status.version,
        "digest": status.desired.digest,
        "problems": list(map(_reason, status.problems)),
        "withheld": list(map(_reason, decision.withheld)),
        "pause": decision.pause and {"by": decision.pause.by, "reason": decision.pause.reason},
        "windowOpensAt": decision.opens_at,
        "lastRun": run and {"digest": run.digest, "started": run.started, "ended": run.ended, **_reason(run.result)},
        "nextRun": status.next_run,
        "unread": list(map(deployed.right, status.unread)),
        "pools": [
            {
                "name": pool.name,
                "resources": {name: usage._asdict() for name, usage in pool.resources.items()},
                "nodes": [_node(status, name, node) for name, node in pool.nodes.items()],
            }
            for pool in status.pools
        ],
    }
    return json.dumps(document, indent=indent, default=datetime.isoformat) + "\n"


def _reason(reason: Reason | None) -> dict[str, str | None]:
    return {"reason": reason.code if reason else None, "message": reason.message if reason else None}


def _node(status: Status, name: str, node: NodeStatus) -> dict[str, object]:
    return {
        "name": name,
        "state": node.state.public,
        "reason": node.reason.code if node.reason else None,
        "message": advice.message(status, node) or None,
        "since": node.since,
        "nextStep": advice.next_step(status, node),
        "pods": [
            {"namespace": pod.namespace, "name": pod.name, "owner": owner or None, "refusal": refusal}
            for pod, owner, refusal in advice.obstacles(status, node)
        ],
    }
