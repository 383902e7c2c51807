"""What a cloud's or an add-on's labels, taints and conditions say about a node. Most facts are in `platforms.toml`."""

import functools
import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ..core.kube import machines
from ..core.kube.documents import Json, dig
from ..core.kube.nodes import Node
from ..core.kube.taints import Taint
from ..inventory.metadata import taint_owner
from ..model.hardware import catalog as catalogs
from ..model.hardware.catalog import GpuModel
from ..text.wording import printable
from .dump import Object
from .fields import number

INSTANCE_TYPE = "node.kubernetes.io/instance-type"
_MACHINE_TYPE_KEYS = ("instanceType", "vmSize", "machineType", "profile")
"""In a Machine's providerSpec: AWS's, Azure's, Google's and IBM's."""
_GKE_MODEL = "cloud.google.com/gke-accelerator"
_OF_GPUS = re.compile("gpu|nvidia|accelerat|xid|nvlink|nvswitch|dcgm|rocm", re.IGNORECASE)
_GOOD_STATE = re.compile(r"(?<!not)(?<!un)(ready|healthy?|available|passed|(?<=[a-z])(?-i:O)k)$", re.IGNORECASE)
_NO_PROBLEM = re.compile("No(Issue|Problem|Error|Fault)")
_LONGEST_MESSAGE = 200


class Platform(NamedTuple):
    source: str
    group: Sequence[str] = ()
    groups: Sequence[str] = ()
    model: Sequence[str] = ()
    number: Sequence[str] = ()
    memory: Sequence[str] = ()
    means: Mapping[str, str] = {}
    profile: str = ""
    sharing: str = ""
    replicas: str = ""
    domains: Sequence[str] = ()
    labels: Sequence[str] = ()
    taints: Sequence[str] = ()
    values: Sequence[str] = ()
    resources: Sequence[str] = ()
    marker: str = ""
    passing: bool = False


class CloudGpus(NamedTuple):
    """A node's GPUs, as its provider describes them."""

    name: str
    models: tuple[str, ...]
    """The catalogue's models that the name can mean."""
    number: int | None
    is_part: bool = False
    """The node has only a part of one such GPU."""


class Setup(NamedTuple):
    """How a provider's own device plugin offers a node's GPUs."""

    gpus: CloudGpus | None
    label: str
    """One that says that they are divided or shared, as `key=value`. Empty if they are neither."""
    profile: str
    method: str
    """`timeSlicing` or `mps`."""
    replicas: int


class Ownership(NamedTuple):
    """Patterns for the keys that platforms own, and for the values that mark a taint as theirs."""

    labels: re.Pattern[str]
    taints: re.Pattern[str]
    values: re.Pattern[str]


@functools.cache
def _facts() -> tuple[list[Platform], dict[str, dict[str, int]]]:
    tables = tomllib.loads(Path(__file__).with_name("platforms.toml").read_text("utf-8"))
    instance_types = tables.pop("instance-types")
    return [Platform(**table) for table in tables.values()], instance_types


def _found(labels: Mapping[str, str], field: str) -> Iterator[tuple[Platform, str]]:
    """Yield each of the node's labels that some platform lists under this field."""
    return ((each, key) for each, key in _listed(field) if labels.get(key))


@functools.cache
def _listed(field: str) -> list[tuple[Platform, str]]:
    return [(each, key) for each in _facts()[0] for key in getattr(each, field)]


@functools.lru_cache
def _markers(keys: tuple[str, ...]) -> frozenset[str]:
    """Return the platforms' markers that occur among a node's label keys. Like nodes have the same keys."""
    markers = tuple(each.marker for each in _facts()[0] if each.marker)
    marked = [key for key in keys if key.startswith(markers)]
    return frozenset(marker for marker in markers for key in marked if key.startswith(marker))


def node_group(node: Node) -> tuple[str, str] | None:
    """Return the label, with its value, that every node of this node's group is born with."""
    listed, alike = _group_labels(tuple(node.labels))
    keys = [*listed, *(key for key in alike if key not in node.owned.labels)]
    return next(((key, node.labels[key]) for key in keys if node.labels[key]), None)


@functools.lru_cache
def _group_labels(keys: tuple[str, ...]) -> tuple[list[str], list[str]]:
    """Return those of the keys that a platform lists as a group's, and those that are only spelt like one."""
    present = ((each, key) for each, key in _listed("group") if key in keys)
    listed = [key for each, key in present if "/" in key or each.marker in _markers(keys)]
    matches = (re.fullmatch(pattern, key) for _, pattern in _listed("groups") for key in sorted(keys))
    alike = [match[0] for match in matches if match and (match["id"] or ownership(keys).labels.fullmatch(match[0]))]
    return listed, alike


def setup(labels: Mapping[str, str]) -> Setup | None:
    """Return how the provider offers the GPUs, if it has a device plugin of its own."""
    with_plugins = (each for each in _facts()[0] if each.profile)
    platform = next((each for each in with_plugins if labels.keys() & {*each.model, each.profile, each.sharing}), None)
    if not platform:
        return None
    profile, sharing = labels.get(platform.profile, ""), labels.get(platform.sharing, "")
    label = next((f"{key}={labels[key]}" for key in (platform.profile, platform.sharing) if labels.get(key)), "")
    replicas = number(labels.get(platform.replicas, "")) if sharing else None
    return Setup(gpus(labels), label, profile, "mps" if sharing == "mps" else "timeSlicing", replicas or 1)


@functools.lru_cache
def is_other_plugins(resource: str) -> bool:
    """Return whether this is a resource under which a device plugin other than the vendor's offers GPUs."""
    return any(re.fullmatch(pattern, resource) for _, pattern in _listed("resources"))


def gpus(labels: Mapping[str, str]) -> CloudGpus | None:
    """Return what the provider says of the GPUs. An instance type is exact, where a name such as `a100` is not."""
    if by_type := _by_instance_type(labels.get(INSTANCE_TYPE) or labels.get("beta.kubernetes.io/instance-type", "")):
        return by_type
    count, memory = (
        next((number(labels[key]) for _, key in _found(labels, field)), None) for field in ("number", "memory")
    )
    for platform, key in _found(labels, "model"):
        name = labels[key]
        if re.search("[0-9]", name):  # some say only `true` or `nvidia`
            models = _models(platform.means.get(name, name), memory)
            return CloudGpus(name, tuple(model.name for model in models), count, _is_part(memory, models))
    return None


@functools.lru_cache
def _by_instance_type(name: str) -> CloudGpus | None:
    for model, counts in _facts()[1].items():
        for pattern, count in counts.items():
            if match := re.fullmatch(pattern, name.removeprefix("ml."), re.IGNORECASE):
                return CloudGpus(model, (model,), int(match.groupdict().get("gpus") or count), is_part=not count)
    return None


@functools.lru_cache
def _models(name: str, mebibytes: int | None) -> Sequence[GpuModel]:
    catalog = catalogs.builtin()
    models = [found] if (found := catalog.find(name)) else catalog.meant_by(name)
    sized = [model for model in models if mebibytes and abs((model.memory_gb or 0) - mebibytes / 1024) <= 2]
    return sized or models


def _is_part(mebibytes: int | None, models: Sequence[GpuModel]) -> bool:
    """Return whether this is too little memory for any of the models. The largest part that clouds sell is a half."""
    smallest = min((model.memory_gb for model in models if model.memory_gb), default=0)
    return bool(mebibytes and mebibytes / 1024 < 0.6 * smallest)


def new_node(machine_set: Object) -> Node:
    """Return the Node that a MachineSet would start, as it is before its GPUs have a driver."""
    template = dig(machine_set.to_json(), *machines.TEMPLATE, "spec") or {}
    machine = machine_set.setting("template.spec.providerSpec.value")
    machine_type = next(filter(None, (machine[key].text for key in _MACHINE_TYPE_KEYS)), None)
    labels = {INSTANCE_TYPE: machine_type} if machine_type else {}
    for attached in machine["gpus"]:  # Google's N1 machines take GPUs as an option
        labels |= {_GKE_MODEL: attached["type"].text, f"{_GKE_MODEL}-count": attached["count"].text}
        labels["nvidia.com/gpu.present"] = "true"  # OpenShift has none of GKE's device plugins
    metadata = {
        "name": f"MachineSet {machine_set.name}",
        "labels": labels | (dig(template, "metadata", "labels") or {}),
        "annotations": dig(template, "metadata", "annotations") or {},
    }
    node = Node.from_json({"metadata": metadata, "spec": {"taints": template.get("taints") or ()}})
    return replace(node, machine=f"{machines.prefix(machine_set.name)}00000")


def is_passing(taint: Taint) -> bool:
    """Return whether the taint tells what state a node is in, and not what the node is for."""
    if not taint.is_lasting or taint_owner(taint.key):
        return True
    patterns = _passing()
    by_key = patterns.taints.fullmatch(taint.key) or patterns.labels.fullmatch(taint.key)
    return bool(by_key or patterns.values.fullmatch(taint.value))


def ownership(keys: tuple[str, ...]) -> Ownership:
    """Return what platforms own on a node with these label keys."""
    return _ownership(_markers(keys))


@functools.cache
def _ownership(markers: frozenset[str]) -> Ownership:
    return _patterns(_facts()[0], markers)


@functools.cache
def _passing() -> Ownership:
    return _patterns([each for each in _facts()[0] if each.passing], frozenset())


def _patterns(platforms: Sequence[Platform], markers: frozenset[str]) -> Ownership:
    domains = rf"(.*\.)?({'|'.join(re.escape(domain) for each in platforms for domain in each.domains)})/.*"
    present = [each for each in platforms if each.marker in ("", *markers)]
    labels = [pattern for each in present for pattern in (*each.labels, *map(re.escape, each.group))]
    labels += [re.escape(key) for each in platforms for key in each.model]
    taints = [pattern for each in present for pattern in each.taints]
    values = [pattern for each in present for pattern in each.values]
    return Ownership(*(re.compile("|".join(each)) for each in ([domains, *labels], [domains, *taints], values)))


def failing_conditions(node: Json) -> list[str]:
    """Return a phrase that quotes each of the Node's conditions in which a health agent reports a fault of its GPUs."""
    conditions = dig(node, "status", "conditions") or ()
    return [_quoted(each) for each in conditions if _is_failing(each["type"], each["status"], each.get("reason", ""))]


@functools.lru_cache
def _is_failing(kind: str, status: str, reason: str) -> bool:
    """Judge a condition by its name, as the agents share no convention.

    Node Problem Detector and NVSentinel name a problem, so `True` is the fault. EKS's node monitoring agent names the
    good state, as Kubernetes' `Ready` does.
    """
    if not _OF_GPUS.search(f"{kind} {reason}"):
        return False
    if _GOOD_STATE.search(kind):
        return status != "True"
    return status == "True" and not (_GOOD_STATE.search(reason) or _NO_PROBLEM.search(reason))


def _quoted(condition: Json) -> str:
    message = " ".join(condition.get("message", "").split())[:_LONGEST_MESSAGE]
    details = f' ("{message}")' if message else ""
    return printable(f"its condition {condition['type']} reports {condition.get('reason') or 'a fault'}{details}")
