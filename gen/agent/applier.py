"""Makes a decision's writes, and tells the observer their results.

A write that conflicts is not repeated here. The next decision is made on the newer object.
"""

import logging
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from ..core.kube import names
from ..core.kube.actions import Action, AdvanceNode, EditNode, EditObject, Evict
from ..core.kube.documents import dig, holds, leaves, merge_patch
from ..core.kube.nodes import Node
from ..core.kube.reasons import Reason, Refused, some
from ..core.nodes import ownership
from ..core.snapshot import Answer
from .api import ApiError, LookAgain
from .observer import Observer
from .runner import Runner

log = logging.getLogger(__name__)

_MOST_REPEATS = 3
"""An edit that has to be made this often in one run is being undone by another controller."""
_WARNINGS = ("GpuDrainTimedOut", "GpuChangeFailed")


class Applier:
    def __init__(self, runner: Runner, observer: Observer) -> None:
        self._runner, self._api, self._observer = runner, runner.api, observer
        self._tried: set[str] = set()
        """The nodes whose target has passed its dry run."""
        self._made: Counter[tuple[str, Reason]] = Counter()
        """How often each harmless edit of each node has been made."""

    def apply(self, actions: Sequence[Action]) -> bool:
        """Apply the actions, and return whether the next decision may follow without a pause.

        It may if all were harmless edits, and all succeeded.
        """
        try:
            for action in actions:
                if isinstance(action, EditObject) and not self._edit_object(action):
                    return False
                if isinstance(action, AdvanceNode):
                    self._advance(action)
                if isinstance(action, Evict):
                    self._evict(action)
        except LookAgain:  # after an outage, the decision's other steps are out of date too
            return False
        with ThreadPoolExecutor(self._api.transport.connections) as writers:
            made = list(writers.map(self._edit_node, (action for action in actions if isinstance(action, EditNode))))
        are_harmless = all(isinstance(action, EditObject | EditNode) for action in actions)
        return bool(actions) and are_harmless and all(made)

    def _edit_object(self, edit: EditObject) -> bool:
        patch = merge_patch(edit.before, edit.after)
        try:
            stored = self._api.patch(edit.ref.path, patch, edit.before["metadata"]["resourceVersion"])
        except ApiError as error:
            if error.is_denial and edit.for_node:
                self._deny(edit.for_node, f"{edit.ref}: {error.message}")
            elif error.status in (404, 409):
                self._observer.read_objects()
            elif error.status == 403 and not error.is_denial and self._observer.can_do_without(edit.ref):
                self._observer.do_without(edit.ref)
            else:
                raise
            return False
        # A removal is not compared, as the CRD may fill a default in.
        sent = {path: value for path, value in leaves(patch).items() if value is not None}
        if lost := [".".join(path) for path, value in sent.items() if not holds(dig(stored, *path), value)]:
            raise Refused("WriteAltered", f"{edit.ref} did not keep {some(lost)}", "look for a webhook that changes it")
        self._observer.objects[edit.ref] = edit.after if self._api.dry_run else stored
        if edit.reason:
            log.info("%s: %s", edit.ref, edit.reason)
        return True

    def _edit_node(self, edit: EditNode) -> bool:
        if not self._write(edit.before, edit.after):
            return False
        name, reason = edit.before.name, Reason("NodeEdited", ownership.described(edit.before, edit.after))
        log.info("%s: %s", name, reason)
        self._made[name, reason] += 1
        if self._made[name, reason] == _MOST_REPEATS:
            self._deny(name, f"a controller keeps undoing this edit: {reason.message}")
        return True

    def _deny(self, node: str, message: str) -> None:
        """Block the node for the rest of this run."""
        self._observer.denials.setdefault(node, []).append(message.rstrip("."))

    def _advance(self, step: AdvanceNode) -> None:
        """Write one step of a rollout, without retrying. Raises LookAgain after an outage."""
        self._runner.confirm(afresh=True)
        name = step.before.name
        if step.trial and name not in self._tried:
            if not self._write(step.before, step.trial, trial=True):
                return
            self._tried.add(name)
        # No other request comes between this last look and the write, as a retried one could take a minute.
        if step.needs_empty_node and self._observer.has_new_pods(name):
            return
        if self._write(step.before, step.after, once=True) and step.event:
            self._record(step.before, step.event)

    def _write(self, before: Node, after: Node, *, once: bool = False, trial: bool = False) -> bool:
        """Patch a node. Return whether the write succeeded, and the reply shows all of it."""
        patch = merge_patch(before.to_json(), after.to_json())
        path = f"/api/v1/nodes/{before.name}"
        try:
            stored = self._api.patch(path, patch, before.version, is_confirmed=once, once=once, trial=trial)
        except ApiError as error:
            if error.is_denial:
                self._deny(before.name, error.message)
            elif error.status in (404, 409):
                self._observer.read_node(before.name)
            else:
                raise
            return False
        if self._api.dry_run:
            self._observer.nodes[before.name] = after
        elif not trial:
            self._observer.store(stored)
        if lost := _lost(before, after, Node.from_json(stored)):
            self._deny(before.name, f"a webhook does not let {some(lost)} change")
        return not lost

    def _evict(self, eviction: Evict) -> None:
        """Evict a pod through the Eviction API, which obeys disruption budgets."""
        pod, refusal = eviction.pod, None
        body = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": pod.name, "namespace": pod.namespace},
            "deleteOptions": {"preconditions": {"uid": pod.uid}},  # a StatefulSet reuses the name elsewhere
        }
        query = "?dryRun=All" if eviction.is_trial else ""
        try:
            self._api.create(f"/api/v1/namespaces/{pod.namespace}/pods/{pod.name}/eviction{query}", body)
            if not eviction.is_trial:
                log.info("%s: %s", pod.node, Reason("PodEvicted", f"evicted pod {pod}"))
        except ApiError as error:
            # Budgets are not the only ones to refuse: so do webhooks, and a namespace that is being deleted.
            refusal = None if error.status == 404 else error.message
        self._observer.evictions[pod.uid] = Answer(self._runner.clock.now(), refusal)

    def _record(self, node: Node, reason: Reason) -> None:
        """Log an Event, and record it for `oc describe node`. One that cannot be recorded is no reason to stop."""
        is_warning = reason.code in _WARNINGS
        log.log(logging.WARNING if is_warning else logging.INFO, "%s: %s", node.name, reason)
        now = self._runner.clock.now().strftime("%Y-%m-%dT%H:%M:%SZ")
        event = {
            "metadata": {"generateName": "gpugen-"},
            "involvedObject": {"apiVersion": "v1", "kind": "Node", "name": node.name, "uid": node.uid},
            "type": "Warning" if is_warning else "Normal",
            "reason": reason.code,
            "message": reason.message,
            "source": {"component": names.AGENT},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        }
        try:
            self._api.create("/api/v1/namespaces/default/events", event)
        except ApiError as error:
            log.warning("could not record an Event: %s", error)


def _lost(before: Node, sent: Node, stored: Node) -> list[str]:
    """Return the fields that the write should have changed, and that the reply lacks.

    What a webhook adds is ignored.
    """
    old, new, kept = (_marks(node) for node in (before, sent, stored))
    return sorted(key for key in old.keys() | new.keys() if old.get(key) != new.get(key) != kept.get(key))


def _marks(node: Node) -> dict[str, object]:
    return {
        **{f"label {key}": value for key, value in node.labels.items()},
        **{f"taint {taint.identity}": taint.value for taint in node.taints},
        **{f"annotation {key}": value for key, value in node.to_json()["metadata"]["annotations"].items()},
        "the cordon": node.is_cordoned,
    }
