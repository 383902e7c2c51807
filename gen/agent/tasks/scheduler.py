"""IBM's scheduler: one line of its ConfigMap, then one restart.

The restart is a stamp on the Deployment's pod template. The ConfigMap's record says which stamp is due, so a run
that is killed between the two writes still restarts it, and a rerun does not.
"""

import contextlib
import hashlib
import logging
from collections.abc import Iterator, Mapping

from ...core.desired import Desired
from ...core.kube import names, records
from ...core.kube.documents import Json, Ref, annotations_of, dig
from ...core.kube.reasons import Reason, Refused
from ...core.objects import edits
from ..api import Api, ApiError, ignoring
from . import preference
from .preference import SCHEDULER, SCHEDULER_KEY

log = logging.getLogger(__name__)

_FILE = "patches.scheduler.json"


def needed(desired: Desired) -> list[Ref]:
    """Return the scheduler's ConfigMap and Deployment, if the desired state has a scheduler."""
    namespace = dig(desired.documents, _FILE, "metadata", "namespace")
    return [Ref.config_map(SCHEDULER, namespace), _deployment(namespace)] if namespace else []


def refusals(desired: Desired, found: Mapping[Ref, Json | None]) -> Iterator[Reason]:
    refs = needed(desired)
    if not refs:
        return
    text = dig(found.get(refs[0]), "data", SCHEDULER_KEY)
    if any(found.get(ref, {}) is None for ref in refs):
        yield Reason(
            "SchedulerMissing",
            f"namespace {refs[0].namespace} has no scheduling service",
            "`oc get scheduling -A` shows where it is; set scheduler.namespace to that, or remove the section",
        )
    elif text is None and refs[0] in found:
        problem = f"ConfigMap {SCHEDULER} has no key {SCHEDULER_KEY}"
        yield Reason("SchedulerMissing", problem, "let IBM's operator create it first")
    else:
        try:
            preference.current(text or "")
        except preference.Ambiguous as error:
            problem = f"cannot edit {SCHEDULER_KEY} of {SCHEDULER}: {error}"
            yield Reason("SchedulerAmbiguous", problem, "leave one top-level line for it")


def due(desired: Desired, found: Mapping[Ref, Json | None]) -> Iterator[str]:
    """Yield each change for which `run` would restart a scheduler. `found` has the state ConfigMap and `needed`."""
    with contextlib.suppress(Refused, preference.Ambiguous):  # a run would be refused
        for _ in _left_behind(desired, found.get(desired.state)):
            yield "restore its earlier setting"
        refs = needed(desired)
        if not refs:
            return
        config_map, deployment = map(found.get, refs)
        if not (config_map and deployment):
            return
        wanted, digest = _wanted(desired)
        if digest:
            if digest != _stamp(deployment):
                yield "load its exported ConfigMap"
        elif preference.current(dig(config_map, "data", SCHEDULER_KEY) or "") != wanted:
            yield f"set nodePreference to {wanted}"


def run(api: Api, desired: Desired) -> Iterator[Reason]:
    """Undo the edit of a scheduler that has left the desired state, and edit the present one. Yield what fails."""
    for path in _left_behind(desired, api.get(desired.state.path)):
        try:
            with ignoring(404):
                _undo(api, path)
        except ApiError as error:
            if error.status != 403:
                raise
            yield edits.undo_forbidden(Ref.from_path(path, "ConfigMap"))
        else:
            _note(api, desired, path, is_edited=False)
    if refs := needed(desired):
        _configure(api, desired, refs[0])


def _wanted(desired: Desired) -> tuple[str, str | None]:
    """Return the preference, and the ConfigMap's digest if Argo CD applies all of it."""
    document = desired.documents[_FILE]
    return document["data"][SCHEDULER_KEY]["nodePreference"], document.get("renderedWhole")


def _left_behind(desired: Desired, state: Json | None) -> list[str]:
    """Return the paths of the ConfigMaps that this task has edited, and that the desired state no longer names."""
    present = [ref.path for ref in needed(desired)]
    return [path for path, kind in edits.edited(state).items() if kind == edits.TASK_KIND and path not in present]


def _configure(api: Api, desired: Desired, ref: Ref) -> None:
    wanted, digest = _wanted(desired)
    present = _stamp(api.get(_deployment(ref.namespace).path))

    def change(config_map: Json) -> None:
        record, text = records.on(config_map), config_map["data"][SCHEDULER_KEY]
        if digest:  # the ConfigMap is Argo CD's now, and there is nothing left to go back to
            records.write(annotations_of(config_map), names.OWNED_ANNOTATION, {})
            return
        current = preference.current(text)
        if current != wanted:
            _note(api, desired, ref.path, is_edited=True)
            text = config_map["data"][SCHEDULER_KEY] = preference.changed(text, wanted)
            # With the present stamp mixed in, making the same edit again after a revert restarts it again.
            stamp = hashlib.sha256(f"{present}{text}".encode()).hexdigest()[:16]
            record = {"before": record.get("before") if record else current, "value": wanted, "stamp": stamp}
            log.info("scheduler: nodePreference = %s", wanted)
        records.write(annotations_of(config_map), names.OWNED_ANNOTATION, record)

    record = records.on(api.edit(ref.path, change))
    if stamp := digest or record.get("stamp"):
        _restart(api, ref.namespace, stamp)
    if digest:
        _note(api, desired, ref.path, is_edited=False)


def _undo(api: Api, path: str) -> None:
    def change(config_map: Json) -> None:
        record, text = records.on(config_map), config_map.get("data", {}).get(SCHEDULER_KEY, "")
        if record and preference.current(text) == record["value"]:
            config_map["data"][SCHEDULER_KEY] = preference.changed(text, record.get("before"))
            log.info("scheduler: nodePreference is back to %s", record.get("before") or "its default")
        records.write(annotations_of(config_map), names.OWNED_ANNOTATION, {})

    try:
        _restart(api, api.edit(path, change)["metadata"]["namespace"], None)
    except preference.Ambiguous:
        log.warning("scheduler: nodePreference has been rewritten by someone else, so it stays as it is")


def _note(api: Api, desired: Desired, path: str, *, is_edited: bool) -> None:
    """Put the ConfigMap on the list of edited objects, or take it off."""

    def change(state: Json) -> None:
        others = {other: kind for other, kind in edits.edited(state).items() if other != path}
        edits.note_edited(state, others | ({path: edits.TASK_KIND} if is_edited else {}))

    api.edit(desired.state.path, change)


def _restart(api: Api, namespace: str, stamp: str | None) -> None:
    def change(deployment: Json) -> None:
        if _stamp(deployment) != stamp:
            log.info("scheduler: restarting it")
            annotations = annotations_of(deployment["spec"]["template"])
            annotations.pop(names.RESTART_ANNOTATION, None)
            annotations.update({names.RESTART_ANNOTATION: stamp} if stamp else {})

    api.edit(_deployment(namespace).path, change)


def _deployment(namespace: str) -> Ref:
    return Ref("apps/v1", "Deployment", "deployments", SCHEDULER, namespace)


def _stamp(deployment: Json) -> str | None:
    stamp: str | None = dig(deployment, "spec", "template", "metadata", "annotations", names.RESTART_ANNOTATION)
    return stamp
