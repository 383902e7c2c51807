"""Reads what gpugen has on a cluster: the desired state, the agent that applies it, and whether its alerts load."""

from __future__ import annotations

import json
import re
from dataclasses import replace
from typing import NamedTuple

from ..core.desired import Desired
from ..core.kube import names
from ..core.kube.documents import Ref
from ..core.kube.reasons import Refused
from ..text import versions
from ..text.errors import GpugenError
from ..text.wording import listing
from . import shapes, workloads
from .cluster import Source
from .dump import Object

_BINDING = Ref("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", "clusterrolebindings", names.AGENT)
_MONITORING = "monitoring.coreos.com/v1"
_EVALUATORS = (Ref(_MONITORING, "Prometheus", "prometheuses", ""), Ref(_MONITORING, "ThanosRuler", "thanosrulers", ""))
_WITHOUT_AGENT = " With `agent: false` there is no rollout to show or pause: use `gpugen verify`."


class AgentTooOld(GpugenError):
    pass


class Deployment(NamedTuple):
    desired: Desired
    version: str | None
    """That of the gpugen which rendered the agent. None if its program could not be read."""


def program(namespace: str) -> Ref:
    return Ref.config_map(names.AGENT, namespace)


def agent(namespace: str) -> Ref:
    return Ref("apps/v1", "Deployment", "deployments", names.AGENT, namespace)


def is_cron_job(version: str | None) -> bool:
    """Return whether an agent of this version is a CronJob, which notices nothing between its runs."""
    return bool(version and version.startswith("0.2."))


def config_map(source: Source, name: str, namespace: str | None) -> Object:
    """Return one of the agent's ConfigMaps. Without a namespace, look in the likely one and then in all."""
    usual = Ref.config_map(name, namespace or _bound_namespace(source) or names.DEFAULT_NAMESPACE)
    found = in_usual = source.read([usual])[usual]
    if not (found or namespace):
        (found,) = source.read([Ref.config_map(name, "")]).values()
    namespaces = sorted({each.namespace for each in found or ()})
    if len(namespaces) > 1:
        raise GpugenError(f"{listing(namespaces)} each have a {usual}. Choose one with --namespace.")
    if found:
        return found[-1]._replace(namespace=found[-1].namespace or usual.namespace)
    if not source.is_live:
        command = f"oc get configmaps -n {usual.namespace} -o json"
        raise GpugenError(f"no dump has the {usual}. Add one from `{command}`." + _WITHOUT_AGENT)
    if in_usual is None:
        raise GpugenError(f"you lack the right to {right(usual)}. Ask for it, or name the agent's --namespace.")
    where = f"namespace {usual.namespace}" if namespace or found is None else "this cluster"
    raise GpugenError(
        f"{where} has no {usual}. Check --context and --namespace, or sync the overlay first." + _WITHOUT_AGENT
    )


def _bound_namespace(source: Source) -> str | None:
    """Return the namespace of the agent that has the rights. One that it has left may still have its ConfigMaps."""
    for binding in source.read([_BINDING])[_BINDING] or ():
        for subject in binding.manifest["subjects"]:
            if subject["name"].text == names.AGENT:
                return subject["namespace"].text
    return None


def read(source: Source, namespace: str | None) -> Deployment:
    stored = config_map(source, names.PLAN, namespace)
    files = stored.data
    try:
        members = list(json.loads(files["agent.json"])["members"])
    except (KeyError, TypeError, ValueError):
        members = []  # the core says what is wrong
    for name in members:
        files |= config_map(source, name, stored.namespace).data
    try:
        desired = Desired.parse(files)
    except Refused as refusal:
        raise GpugenError(f"ConfigMap {names.PLAN}: {refusal.reason.message}") from None
    if "job.yaml" in files and "gpugen-core" not in files["job.yaml"]:
        raise AgentTooOld(
            "this cluster's agent is from gpugen 0.1, which reports no run and ignores a pause. "
            "Upgrade it: render with this gpugen, and sync."
        )
    (found,) = source.read([program(stored.namespace)]).values()
    version = found[-1].manifest.at("metadata.annotations").texts.get(versions.ANNOTATION, "") if found else ""
    if version.startswith("0.2."):  # the digest in its records leaves out the runtimes
        documents = {key: each for key, each in desired.documents.items() if key != "cloudpak.json"}
        desired = replace(desired, documents=documents)
    return Deployment(desired, version if re.fullmatch(versions.PATTERN, version) else None)


def right(ref: Ref) -> str:
    """Return the right that it takes to read an object, in the words of `oc auth can-i`."""
    action = f"get {ref.qualified_resource}/{ref.name}" if ref.name else f"list {ref.qualified_resource}"
    return f"{action} -n {ref.namespace}" if ref.namespace else action


def are_alerts_ignored(source: Source, namespace: str) -> bool:
    """Return whether gpugen's PrometheusRule exists, and every Prometheus and ThanosRuler is known not to select it."""
    ref = Ref(_MONITORING, "PrometheusRule", "prometheusrules", "gpugen", namespace)
    rules = source.read([ref])[ref]
    if not rules:
        return False
    found = source.read(_EVALUATORS)
    if source.is_live and None in found.values():
        return False
    evaluators = [each for of_kind in found.values() for each in of_kind or ()]
    return bool(evaluators) and not any(_may_load(each, rules[0]) for each in evaluators)


def _may_load(evaluator: Object, rule: Object) -> bool:
    """Return whether the selectors allow it. An absent one selects no rule, or only the evaluator's own namespace."""
    selector = evaluator.setting("ruleSelector")
    is_in_reach = evaluator.namespace == rule.namespace or evaluator.setting("ruleNamespaceSelector").data is not None
    if selector.data is None or not is_in_reach:
        return False
    labels = rule.manifest.at("metadata.labels").texts
    required = workloads.requirements(selector.shaped(shapes.LABEL_SELECTOR))
    return all(each.admits(labels.get(each.key)) for each in required)
