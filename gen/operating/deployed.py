"""Reads what gpugen has on a cluster: the desired state, the schedule, and the agent's report of its last run."""

from __future__ import annotations

import json
from datetime import datetime
from typing import NamedTuple

from ..core import names, records
from ..core.desired import Desired
from ..core.documents import Json, dig
from ..core.reasons import Reason, Refused
from ..core.refs import Ref
from ..errors import GpugenError
from ..live.dump import Object
from ..live.observing import Source
from ..wording import listing

_USUAL_NAMESPACE = "gpugen"


class LastRun(NamedTuple):
    digest: str
    started: datetime
    ended: datetime | None
    """None while it runs, and if it was stopped or gave way to another."""
    result: Reason | None

    @classmethod
    def on(cls, lease: Json | None) -> LastRun | None:
        """Read it from the Lease `gpugen-status`. The next run replaces a damaged one, so that counts as none."""

        def convert(run: Json) -> LastRun:
            ended = records.moment(run["ended"]) if "ended" in run else None
            result = Reason(str(run["result"]), str(run.get("message", ""))) if ended else None
            return cls(str(run["digest"]), records.moment(run["started"]), ended, result)

        try:
            annotations = dig(lease, "metadata", "annotations") or {}
            return records.parse(annotations, names.LAST_RUN_ANNOTATION, names.STATUS, convert)
        except Refused:
            return None


def cron_job(namespace: str) -> Ref:
    return Ref("batch/v1", "CronJob", "cronjobs", names.AGENT, namespace)


def config_map(source: Source, name: str, namespace: str | None) -> Object:
    """Return one of the agent's ConfigMaps. Without a namespace, look in the usual one and then in all."""
    usual = Ref.config_map(name, namespace or _USUAL_NAMESPACE)
    found = in_usual = source.read([usual])[usual]
    if not (found or namespace):
        (found,) = source.read([Ref.config_map(name, "")]).values()
    if found and len(namespaces := sorted({each.namespace for each in found})) > 1:
        raise GpugenError(f"{listing(namespaces)} each have a {usual}. Choose one with --namespace.")
    if found:
        return found[-1]._replace(namespace=found[-1].namespace or usual.namespace)
    if not source.is_live:
        raise GpugenError(f"no dump has the {usual}. Add one from `oc get configmaps -n {usual.namespace} -o json`.")
    if in_usual is None:
        raise GpugenError(f"you lack the right to {right(usual)}. Ask for it, or name the agent's --namespace.")
    where = f"namespace {usual.namespace}" if namespace or found is None else "this cluster"
    raise GpugenError(f"{where} has no {usual}. Check --context and --namespace, or sync the overlay first.")


def desired_state(source: Source, namespace: str | None) -> Desired:
    plan = config_map(source, names.PLAN, namespace)
    files = plan.data
    try:
        members = list(json.loads(files["agent.json"])["members"])
    except (KeyError, TypeError, ValueError):
        members = []  # the core says what is wrong
    for name in members:
        files |= config_map(source, name, plan.namespace).data
    try:
        return Desired.parse(files)
    except Refused as refusal:
        raise GpugenError(f"ConfigMap {names.PLAN}: {refusal.reason.message}") from None


def right(ref: Ref) -> str:
    """Word the right that it takes to read an object, as `oc auth can-i` does."""
    resource = f"{ref.resource}.{ref.group}".rstrip(".")
    return (f"get {resource}/{ref.name}" if ref.name else f"list {resource}") + f" -n {ref.namespace}" * bool(
        ref.namespace
    )
