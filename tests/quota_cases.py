"""Pods and what a quota answers. The API server and the live plan are both held to this table."""

GPU, AMD = "nvidia.com/gpu", "amd.com/gpu"
POOL = "gpugen/pool"

INVENTORY = """
pools:
  slices: {gpu: A100-80GB, gpusPerNode: 1, nodes: [a100], mig: all-1g.10gb}
  big: {gpu: H100-80GB, gpusPerNode: 2, nodes: [h100]}
  small: {gpu: T4, gpusPerNode: 2, nodes: [t4]}
  instinct: {gpu: MI210, gpusPerNode: 1, nodes: []}
quotas:
  course: {pools: {slices: 6, big: 0}}
  lab: {pools: {big: 2, small: 2, instinct: 1}}
  visitor: {pools: {}}
  legacy: {pools: {slices: 6}, anyPool: true}
"""
OWN_LABELS = """
agent: false
pools:
  east: {gpu: T4, gpusPerNode: 2, selector: {card: t4, zone: east}, describeOnly: true}
  north: {gpu: T4, gpusPerNode: 2, selector: {card: t4, zone: north}, describeOnly: true}
  west: {gpu: T4, gpusPerNode: 2, selector: {card: t4, zone: west}, describeOnly: true}
  big: {gpu: H100-80GB, gpusPerNode: 2, selector: {card: h100}, describeOnly: true}
quotas:
  course: {pools: {east: 1, north: 1}}
  lab: {pools: {west: 1}}
kueue:
  flavorLabels: {west: {group: w}}
  queues: {q: {namespaces: [lab], pools: {west: 1}}}
"""


def affinity(*terms, operator="In"):
    """Each term maps keys to values."""
    terms = [[{"key": key, "operator": operator, "values": values} for key, values in term.items()] for term in terms]
    required = {"nodeSelectorTerms": [{"matchExpressions": term} for term in terms]}
    return {"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}}}


def selector(**labels):
    return {"nodeSelector": {POOL if key == "pool" else key: value for key, value in labels.items()}}


_INIT = {"initContainers": [{"name": "init", "image": "work", "resources": {"limits": {GPU: "1"}}}]}
_SLICES = "the nodeSelector gpugen/pool=slices"
_EITHER = "the nodeSelector gpugen/pool=big or gpugen/pool=small"
_ZONES = "the nodeSelector card=t4,zone=east or card=t4,zone=north"

# By the pod's name: its namespace, its limits, the rest of its spec, and the end of the refusal.
PODS = {
    "own-pool": ("course", {GPU: 1}, selector(pool="slices", disk="ssd"), None),
    "other-pool": ("course", {GPU: 1}, selector(pool="big"), _SLICES),
    "no-selector": ("course", {GPU: 1}, {}, _SLICES),
    "init-container": ("course", {}, _INIT, _SLICES),
    "no-gpu": ("course", {"nvidia.com/hostdev": 1}, {}, None),
    "zero-gpus": ("course", {GPU: 0}, {}, None),
    "gated": ("course", {GPU: 1}, {"schedulingGates": [{"name": "example.com/queue"}]}, None),
    "other-vendor": ("course", {AMD: 1}, {}, "has no quota for amd.com/gpu"),
    "left-the-inventory": ("course", {"nvidia.com/mig-3g.40gb": 1}, {}, "has no quota for nvidia.com/mig-3g.40gb"),
    "amd-mode": ("lab", {"amd.com/cpx_nps4": 1}, {}, "has no quota for amd.com/cpx_nps4"),
    "only-pool-with-it": ("lab", {AMD: 1}, {}, None),
    "either-value": ("lab", {GPU: 1}, affinity({POOL: ["big", "small"]}), None),
    "either-term": ("lab", {GPU: 1}, affinity({POOL: ["big"]}, {POOL: ["small"], "disk": ["a", "b"]}), None),
    "foreign-value": ("lab", {GPU: 1}, affinity({POOL: ["big", "slices"]}), _EITHER),
    "open-term": ("lab", {GPU: 1}, affinity({POOL: ["big"]}, {"disk": ["ssd"]}), _EITHER),
    "open-term-and-selector": ("lab", {GPU: 1}, affinity({"disk": ["ssd"]}) | selector(pool="big"), None),
    "not-in": ("lab", {GPU: 1}, affinity({POOL: ["big"]}, operator="NotIn"), _EITHER),
    "no-pools": ("visitor", {GPU: 1}, selector(pool="big"), "has no quota for nvidia.com/gpu"),
    "any-pool": ("legacy", {GPU: 1}, selector(pool="big"), None),
    "no-quota": ("default", {GPU: 1}, {}, None),
}
PODS_BY_OWN_LABELS = {
    "both-labels": ("course", {GPU: 1}, selector(card="t4", zone="east"), None),
    "flavors-labels": ("lab", {GPU: 1}, selector(group="w"), None),
    "flavor-of-others": ("course", {GPU: 1}, selector(group="w"), _ZONES),
    "one-label": ("course", {GPU: 1}, selector(card="t4"), _ZONES),
    "other-zone": ("course", {GPU: 1}, selector(card="t4", zone="west"), _ZONES),
    "selector-and-affinity": ("course", {GPU: 1}, selector(card="t4") | affinity({"zone": ["east", "north"]}), None),
    "two-cards": ("course", {GPU: 1}, affinity({"card": ["t4", "h100"], "zone": ["east"]}), _ZONES),
}
