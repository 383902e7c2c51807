"""Pauses and resumes drains, through annotations of the ConfigMap `gpugen-state`. Each function yields what it did."""

import contextlib
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime

from .. import process
from ..analysis import status as statuses
from ..analysis.status import Status
from ..core import brakes
from ..core.kube import names
from ..core.kube.documents import Ref
from ..observe import deployed
from ..observe.dump import Object
from ..observe.kubectl import Kubectl
from ..text.errors import GpugenError
from ..text.wording import node_names

_NO_PAUSE = dict.fromkeys((names.PAUSED_ANNOTATION, names.PAUSED_BY_ANNOTATION))


def pause(kubectl: Kubectl, namespace: str | None, reason: str | None) -> Iterator[str]:
    """Pause drains. The pause is written before anything else is read, so it works however broken the rest may be."""
    yield from _context(kubectl)
    state = deployed.config_map(kubectl, names.STATE, namespace)
    earlier = _pause_in_words(state)
    if reason is not None or not earlier:
        annotations = {names.PAUSED_ANNOTATION: reason or "", names.PAUSED_BY_ANNOTATION: kubectl.user()}
        _annotate(kubectl, state, annotations)
    paused = "Paused. No drain starts until `gpugen resume`; a node that has been relabelled finishes."
    if earlier:
        paused = f"Already paused{earlier}" if reason is None else f"Paused, in place of the pause{earlier}"
    try:
        status = _status(kubectl, state)
    except deployed.AgentTooOld as error:
        raise GpugenError(f"drains go on, as {error} The pause is stored, and holds from then on.") from None
    except GpugenError as error:
        yield paused
        yield f"The nodes were not looked at: {error}"
        return
    yield paused
    nodes = status.observation.snapshot.nodes.values()
    if draining := [node.name for node in nodes if node.rollout and node.rollout.is_unchanged]:
        yield f"The agent will uncordon {node_names(draining)}, unchanged."
        yield _when(status)


def resume(kubectl: Kubectl, namespace: str | None) -> Iterator[str]:
    yield from _context(kubectl)
    state = deployed.config_map(kubectl, names.STATE, namespace)
    if paused := _pause_in_words(state):
        _annotate(kubectl, state, _NO_PAUSE)
        yield f"Resumed. It was paused{paused}"
        with contextlib.suppress(GpugenError):  # the old namespace may be gone, or closed to this user
            _end_pauses_left_behind(kubectl, state)
    status = _status(kubectl, state)
    if since := status.decision.soaking_since:
        # Store the canary's own time, so that no two clocks are compared and a later canary still waits.
        _annotate(kubectl, state, {names.RESUMED_ANNOTATION: since.isoformat()})
        yield "Ended the canary's soak."
    if paused or since:
        yield _when(status)
    else:
        yield f"Nothing was paused, and no canary waits for `resume`. The state is {status.state}."


def _end_pauses_left_behind(kubectl: Kubectl, state: Object) -> None:
    """End this pause in the namespaces that it was carried over from. It would hold again if the agent moved back."""
    reason = _reason(state) or ""
    while origin := brakes.pause_origin(reason):
        namespace, reason = origin
        earlier = deployed.config_map(kubectl, names.STATE, namespace)
        if _reason(earlier) == reason:
            _annotate(kubectl, earlier, _NO_PAUSE)


def _reason(state: Object) -> str | None:
    return state.manifest.at("metadata.annotations").texts.get(names.PAUSED_ANNOTATION)


def _context(kubectl: Kubectl) -> Iterator[str]:
    if kubectl.context:
        yield f"Context: {kubectl.context}"


def _pause_in_words(state: Object) -> str | None:
    annotations = state.manifest.at("metadata.annotations").texts
    if names.PAUSED_ANNOTATION not in annotations:
        return None
    by, reason = annotations.get(names.PAUSED_BY_ANNOTATION) or "someone", annotations[names.PAUSED_ANNOTATION]
    return f" by {by}: {reason}" if reason else f" by {by}."


def _status(kubectl: Kubectl, state: Object) -> Status:
    return statuses.read(kubectl, state.namespace, datetime.now(UTC))


def _annotate(kubectl: Kubectl, state: Object, annotations: Mapping[str, str | None]) -> None:
    try:
        kubectl.annotate(Ref.config_map(state.name, state.namespace), annotations)
    except process.CommandFailed as failure:
        if "(Forbidden)" not in failure.stderr:
            raise
        raise GpugenError(f"you lack the right to patch configmaps/{state.name} -n {state.namespace}.") from None


def _when(status: Status) -> str:
    """Return when the agent will act on what has just been written."""
    if status.stopped:
        return f"Nothing happens yet, as {status.stopped}."
    if deployed.is_cron_job(status.version):
        return "The agent acts on this at its next scheduled run. Once upgraded, it acts within seconds."
    return "The agent acts on this within seconds. `gpugen status --watch` follows it."
