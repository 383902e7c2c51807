"""IBM's scheduler: one line of its ConfigMap, then one restart.

The restart is a stamp on the Deployment's pod template. The ConfigMap's record says which stamp is due, so a run
that is killed between the two writes still restarts it, and a rerun does not.
"""

import hashlib
import logging
from collections.abc import Iterator

from ..core import names
from .api import Api, ApiError, config_map_path
from .documents import Json, annotations_of, dig, read_record, write_record
from .plan import Scheduler
from .state import State
from .tasks import preference

log = logging.getLogger(__name__)

KIND = "Scheduler"


def objections(api: Api, wanted: Scheduler) -> Iterator[str]:
    config_map = api.find(config_map_path(wanted.namespace, names.SCHEDULER))
    if not config_map or not api.find(_deployment_path(wanted.namespace)):
        yield (
            f"namespace {wanted.namespace} has no scheduling service. `oc get scheduling -A` shows where it is; set "
            "scheduler.namespace to that, or remove the section."
        )
    elif names.SCHEDULER_KEY not in config_map.get("data", {}):
        yield f"ConfigMap {names.SCHEDULER} has no key {names.SCHEDULER_KEY}. Let IBM's operator create it first."
    else:
        try:
            preference.current(config_map["data"][names.SCHEDULER_KEY])
        except preference.Ambiguous as error:
            yield f"cannot edit {names.SCHEDULER_KEY} of {names.SCHEDULER}: {error}. Leave one top-level line for it."


def configure(api: Api, state: State, wanted: Scheduler) -> None:
    path = config_map_path(wanted.namespace, names.SCHEDULER)
    present = _stamp(api.get(_deployment_path(wanted.namespace)))

    def change(config_map: Json) -> None:
        record, text = _record(config_map), config_map["data"][names.SCHEDULER_KEY]
        if wanted.rendered_whole:
            record = {}  # the ConfigMap is Argo CD's now, and there is nothing left to go back to
        elif (current := preference.current(text)) != wanted.preference:
            state.remember(path, KIND)
            text = config_map["data"][names.SCHEDULER_KEY] = preference.changed(text, wanted.preference)
            # With the present stamp mixed in, making the same edit again after a revert restarts it again.
            stamp = hashlib.sha256(f"{present}{text}".encode()).hexdigest()[:16]
            record = {"before": record.get("before") if record else current, "value": wanted.preference, "stamp": stamp}
            log.info("scheduler: nodePreference = %s", wanted.preference)
        write_record(annotations_of(config_map), names.OWNED_ANNOTATION, record)

    record = _record(api.edit(path, change))
    if stamp := wanted.rendered_whole or record.get("stamp"):
        _restart(api, wanted.namespace, stamp)
    if wanted.rendered_whole:
        state.forget(path)


def undo(api: Api, state: State, path: str) -> None:
    def change(config_map: Json) -> None:
        record, text = _record(config_map), config_map.get("data", {}).get(names.SCHEDULER_KEY, "")
        if record and preference.current(text) == record["value"]:
            config_map["data"][names.SCHEDULER_KEY] = preference.changed(text, record.get("before"))
            log.info("scheduler: nodePreference is back to %s", record.get("before") or "its default")
        write_record(annotations_of(config_map), names.OWNED_ANNOTATION, {})

    try:
        _restart(api, api.edit(path, change)["metadata"]["namespace"], None)
    except preference.Ambiguous:
        log.warning("scheduler: nodePreference has been rewritten by someone else, so it stays as it is")
    except ApiError as error:
        if error.status not in (403, 404):
            raise
        log.warning("scheduler: cannot undo nodePreference: %s", error)
    state.forget(path)


def _restart(api: Api, namespace: str, stamp: str | None) -> None:
    def change(deployment: Json) -> None:
        if _stamp(deployment) != stamp:
            log.info("scheduler: restarting it")
            annotations = annotations_of(deployment["spec"]["template"])
            annotations.pop(names.RESTART_ANNOTATION, None)
            annotations.update({names.RESTART_ANNOTATION: stamp} if stamp else {})

    api.edit(_deployment_path(namespace), change)


def _deployment_path(namespace: str) -> str:
    return f"/apis/apps/v1/namespaces/{namespace}/deployments/{names.SCHEDULER}"


def _stamp(deployment: Json) -> str | None:
    return (dig(deployment, "spec.template.metadata.annotations") or {}).get(names.RESTART_ANNOTATION)


def _record(config_map: Json) -> Json:
    return read_record(annotations_of(config_map), names.OWNED_ANNOTATION, names.SCHEDULER)
