"""A plan as JSON. Nothing is merged or cut."""

import json

from . import outline
from .changes import Change, Kind, Plan


def render(plan: Plan) -> str:
    document = {
        "base": plan.base,
        "disruptive": plan.is_disruptive,
        "changes": [_change(cluster, change) for cluster, change in plan.every_change],
        "capacity": [{"cluster": name, **shift._asdict()} for name, found in plan.capacity.items() for shift in found],
        "files": [f"{file.overlay}/{file.path}" for file in plan.files],
        "notes": plan.notes,
        **(plan.outlook.fields if plan.outlook else {}),
    }
    return json.dumps(document, indent=2) + "\n"


def _change(cluster: str, change: Change) -> dict[str, object]:
    members = change.members
    return {
        "cluster": cluster,
        "kind": change.topic or change.kind.value,
        "summary": change.summary + (f" ({outline.extent([members])})" if members else ""),
        "details": change.details,
        "disruptive": change.kind is Kind.DISRUPTIVE,
        "drain": change.drains,
        "nodes": members.names if members else (),
        "nodeCount": members.number if members else 0,
        "batches": members.batches if members else None,
    }
