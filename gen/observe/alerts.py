"""Finds out whether a Prometheus loads gpugen's alerts."""

from ..core.kube.documents import Ref
from . import shapes, workloads
from .cluster import Source
from .dump import Object

_API = "monitoring.coreos.com/v1"
_EVALUATORS = (Ref(_API, "Prometheus", "prometheuses", ""), Ref(_API, "ThanosRuler", "thanosrulers", ""))


def are_ignored(source: Source, namespace: str) -> bool:
    """Return whether gpugen's PrometheusRule exists, and every Prometheus and ThanosRuler is known not to select it."""
    ref = Ref(_API, "PrometheusRule", "prometheusrules", "gpugen", namespace)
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
