"""The fields that a plan against a cluster adds to the JSON. Nothing is merged or cut."""

from collections.abc import Sequence

from ..core.reasons import Reason
from ..live.observing.workloads import Workload
from .course import Course, Drain
from .impact import Displaced, Impact
from .sizes import Shrinking


def fields(cluster: str, course: Course, impact: Impact, refusals: Sequence[Reason]) -> dict[str, object]:
    return {
        "refusals": [{"cluster": cluster, "reason": code, "message": message} for code, message in refusals],
        "drains": list(map(_drain, course.drains)),
        "pods": list(map(_displaced, impact.displaced)),
        "stranded": [
            _pod(workload) | {"cause": lack.cause, "message": lack.message, "keepsRunning": keeps_running}
            for workload, lack, keeps_running in impact.stranded
        ],
        "smaller": [
            _pod(workload) | _smaller(shrinking) | {"keepsRunning": keeps_running}
            for workload, shrinking, keeps_running in impact.shrunk
        ],
        "seated": list(map(_pod, impact.schedulable)),
        "daemonSets": [_pod(workload) | {"taint": str(taint)} for workload, taint in impact.kept_off],
    }


def _drain(drain: Drain) -> dict[str, object]:
    return {
        "node": drain.node.name,
        "pool": drain.target.pool.name if drain.target.pool else None,
        "batch": drain.batch,
        "waitsFor": drain.delay.code if drain.delay else None,
    }


def _displaced(each: Displaced) -> dict[str, object]:
    return _pod(each.workload) | {
        "fate": each.fate,
        "blockedBy": each.obstacle,
        "fits": not each.lack,
        "smaller": each.shrinking and _smaller(each.shrinking),
    }


def _smaller(shrinking: Shrinking) -> dict[str, object]:
    return {"before": str(shrinking.before), "after": str(shrinking.after), "certain": shrinking.is_certain}


def _pod(workload: Workload) -> dict[str, object]:
    return {
        "namespace": workload.namespace,
        "name": workload.name,
        "node": workload.node or None,
        "owner": workload.owner or None,
        "since": workload.since.isoformat(),
        "requests": workload.requests,
    }
