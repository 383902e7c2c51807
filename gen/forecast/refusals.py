"""Lists every reason for which the agent would exit with 1."""

from ..core.decide import Decision
from ..core.desired import Desired
from ..core.reasons import Reason, some
from .course import Course
from .impact import Impact


def of(desired: Desired, decision: Decision, course: Course, impact: Impact) -> list[Reason]:
    found = decision._replace(nodes={**decision.nodes, **course.failures}).problems
    if not desired.scheduled:
        delayed = {each.node.name for each in course.drains if each.delay}
        if late := sorted(delayed | {each.pod.node for each in impact.displaced if each.fate == "blocked"}):
            cure = "Set agent.schedule, or sync again once it can be drained."
            found.append(Reason("Unfinished", f"node {some(late)} has to wait, and no later run carries on. {cure}"))
    return found
