"""The conditions in which health agents report a node's GPUs as faulty.

The agents share no convention. Node Problem Detector and NVSentinel name a problem, so `True` is the fault. EKS's
node monitoring agent names the good state, as Kubernetes' `Ready` does.
"""

import re

from ..core.kube.documents import Json, dig
from ..text.wording import printable

_OF_GPUS = re.compile("gpu|nvidia|accelerat|xid|nvlink|nvswitch|dcgm|rocm", re.IGNORECASE)
_GOOD_STATE = re.compile(r"(?<!not)(?<!un)(ready|healthy?|available|passed|(?<=[a-z])(?-i:O)k)$", re.IGNORECASE)
_NO_PROBLEM = re.compile("No(Issue|Problem|Error|Fault)")
_LONGEST_MESSAGE = 200


def failing(node: Json) -> list[str]:
    """Return a phrase that quotes each of the Node's conditions that reports a fault of its GPUs."""
    return [_quoted(each) for each in dig(node, "status", "conditions") or () if _is_failing(each)]


def _is_failing(condition: Json) -> bool:
    kind, reason = condition["type"], condition.get("reason", "")
    if not _OF_GPUS.search(f"{kind} {reason}"):
        return False
    if _GOOD_STATE.search(kind):
        return bool(condition["status"] != "True")
    return condition["status"] == "True" and not (_GOOD_STATE.search(reason) or _NO_PROBLEM.search(reason))


def _quoted(condition: Json) -> str:
    message = " ".join(condition.get("message", "").split())[:_LONGEST_MESSAGE]
    details = f' ("{message}")' if message else ""
    return printable(f"its condition {condition['type']} reports {condition.get('reason') or 'a fault'}{details}")
