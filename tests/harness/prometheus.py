"""Evaluates alerts with the real promtool, on the series that kube-state-metrics would make of some objects.

The series follow kube-state-metrics' internal/store/lease.go and node.go, with every node label allowed.
"""

import json
import re
import tempfile
from datetime import datetime
from pathlib import Path

from . import tools
from .objects import dig, labels_of, name_of


def series(obj, origin):
    """Yield an object's samples as (name, labels, value). Times count from `origin`, which promtool calls 0."""
    if obj["kind"] == "Lease":
        labels, spec = {"lease": name_of(obj), "namespace": obj["metadata"]["namespace"]}, obj.get("spec", {})
        yield "kube_lease_owner", labels | {"lease_holder": spec.get("holderIdentity", "")}, 1
        if "renewTime" in spec:
            renewed = datetime.fromisoformat(spec["renewTime"])
            yield "kube_lease_renew_time", labels, int((renewed - origin).total_seconds())
        return
    node = {"node": name_of(obj)}
    yield "kube_node_info", node, 1
    yield "kube_node_labels", node | {f"label_{_spelt(key).lower()}": text for key, text in labels_of(obj).items()}, 1
    yield "kube_node_spec_unschedulable", node, int(bool(dig(obj, "spec", "unschedulable")))
    for field in ("allocatable", "capacity"):
        for resource, count in dig(obj, "status", field, default={}).items():
            if "/" in resource:
                yield f"kube_node_status_{field}", node | {"resource": _spelt(resource), "unit": "integer"}, int(count)


def check(rule, origin, *periods):
    """Fail unless exactly the expected alerts fire at the end of each period.

    A period is (minutes, the objects as they are all that time, alerts). An alert is its name, then any node's.
    """
    minutes = sum(length for length, _, _ in periods)
    values, checks, start = {}, [], 0
    for length, objects, expected in periods:
        for name, labels, value in (sample for obj in objects for sample in series(obj, origin)):
            values.setdefault(name + _braced(labels), ["stale"] * minutes)[start : start + length] = [value] * length
        start += length
        firing = [dict(zip(("alertname", "node"), alert.split(), strict=False)) for alert in expected]
        checks.append(
            {
                "expr": 'count by (alertname, node) (ALERTS{alertstate="firing"})',
                "eval_time": f"{start - 1}m",
                "exp_samples": [{"labels": _braced(labels), "value": 1} for labels in firing],
            }
        )
    inputs = [{"series": key, "values": " ".join(map(str, samples))} for key, samples in values.items()]
    test = {"interval": "1m", "input_series": inputs, "promql_expr_test": checks}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "rules.json").write_text(json.dumps(rule["spec"]))
        Path(folder, "test.json").write_text(json.dumps({"rule_files": ["rules.json"], "tests": [test]}))
        tools.run("promtool", "test", "rules", Path(folder, "test.json"))


def _spelt(name):
    return re.sub("[^A-Za-z0-9_]", "_", name)


def _braced(labels):
    return "{" + ", ".join(f"{key}={json.dumps(value)}" for key, value in labels.items()) + "}"
