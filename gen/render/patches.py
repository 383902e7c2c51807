"""Edits to objects that others own: a file for the agent, and kustomize transformers or Helm values for the owner."""

import re
from collections.abc import Iterator
from typing import Any

from ..core.kube.documents import Json, put
from ..core.kube.patches import Delivery, Field, Patch
from ..core.kube.taints import Taint, tolerations_for, untolerated
from ..core.vendors import VENDORS, Vendor
from ..core.vendors.nvidia import DAEMON_SETS
from ..model.charts import PLUGIN, Helm
from ..model.cluster import Cluster, once_per_cluster
from ..model.part import Edit, Output, Reader, parts
from ..model.products import Product, Shared
from ..text.findings import Finding
from ..text.source import Position

_SCRATCH = "gpugen"
_PLACEHOLDER = r"^\W?\^"
"""Where a pattern finds no entry, kustomize adds one that holds the pattern itself, and searches until one matches."""


@once_per_cluster
def edits(cluster: Cluster) -> list[Edit]:
    return [edit for part in parts(cluster) for edit in part.edits(cluster)]


@once_per_cluster
def of(cluster: Cluster) -> dict[str, Patch]:
    """Return each shared object's patch by name, with the fields of all products. A patch may have none."""
    fields: dict[str, list[Field]] = {}
    for edit in edits(cluster):
        fields.setdefault(edit.patch, []).append(edit.field)
    patches = {}
    for product in cluster.products:
        helm = cluster.helm(product.key)
        for shared in product.shared:
            delivery = Delivery.COMPONENT if shared.key in cluster.owned_in_git else Delivery.AGENT
            for name, (object_name, namespace) in shared.objects(cluster).items():
                ref = shared.kind._replace(name=object_name, namespace=namespace)
                patch = Patch(ref, fields.get(name, []), delivery, shared.if_missing, name)
                patches[name] = _through_helm(cluster, helm, patch) if helm else patch
    return patches


def declared_by(cluster: Cluster, name: str) -> tuple[Product, Shared]:
    """Return the product that declares the object of this patch, and its declaration."""
    declared = ((product, shared) for product in cluster.products for shared in product.shared)
    return next((product, shared) for product, shared in declared if name in shared.objects(cluster))


def outputs(cluster: Cluster) -> Iterator[Output]:
    for name, patch in of(cluster).items():
        if patch.fields or patch.delivery is Delivery.VALUES:  # the agent may have earlier edits to hand over
            yield Output(f"patches/{name}.json", "patches/patch.json.j2", {"document": patch.to_json()}, Reader.AGENT)
        if patch.delivery is Delivery.COMPONENT:  # even with nothing to change, as the owner's build includes it
            yield from _component(f"components/{name}", patch)
        elif patch.delivery is Delivery.VALUES:
            product, _ = declared_by(cluster, name)
            yield from _values_files(cluster, product.key, patch)


def tolerating(cluster: Cluster, vendor: Vendor, patch: str) -> Iterator[Edit]:
    """Yield the edits that let an operator's pods onto its pools, if a taint would keep them off."""
    taints = sorted({taint for pool in cluster.configured(vendor.name) for taint in pool.taints if taint.repels})
    built_in = list(vendor.default_tolerations)
    for path in vendor.toleration_fields:
        value: Json = {"taints": [taint.to_json() for taint in taints], "builtIn": built_in}
        is_needed = bool(untolerated(taints, built_in))
        if helm := cluster.helm(vendor.name):
            if helm.operand_tolerations and path != vendor.toleration_fields[0]:
                helm = helm._replace(tolerations=helm.operand_tolerations)
            value["kept"] = helm.kept
            # A list that is repeated as it is does not come and go with the taints, which would restart pods.
            is_repeated = bool(helm.tolerations) and helm.kept == helm.tolerations
            is_needed = is_repeated or bool(untolerated(taints, helm.chart.tolerations))
        if is_needed:
            yield Edit(patch, Field(path, value, "tolerate", undo=False), cluster.pool_key(vendor.name, "taints"))


def findings(cluster: Cluster) -> Iterator[Finding]:
    """Find the edits that nothing would deliver. The cluster must have no other errors."""
    unowned: dict[str, Position] = {}
    for name, field, origin in edits(cluster):
        patch = of(cluster)[name]
        if patch.ref.kind == DAEMON_SETS.kind and not PLUGIN.key(field.path):  # the operators' charts take every field
            message = f"this needs {field} in a ClusterPolicy, and the bare device plugin has no such setting"
            yield Finding("needs-operator", origin, message, "remove it, or install the GPU operator")
        if not (cluster.has_agent or patch.is_by_owner):
            unowned.setdefault(name, origin)
    for name, origin in unowned.items():
        product, shared = declared_by(cluster, name)
        cure = f"write `ownedInGit: [{shared.key}]`, and include the overlay's Component where that object is kept"
        if product.key in VENDORS:
            cure = (
                f"write `{product.key}: {{helm: true}}` if Helm installs the operator; or {cure}; "
                "or, if others set the GPUs up, give the pools `describeOnly: true`"
            )
        message = f"this needs an edit of {of(cluster)[name].ref}, and there is no agent to make it"
        yield Finding("needs-agent", origin, message, cure, also=cluster.source["agent"].key)


def _through_helm(cluster: Cluster, helm: Helm, patch: Patch) -> Patch:
    """Return an operator's patch as the chart delivers it. A field that only fills a gap is left to the chart."""
    fields = [field._replace(key=helm.chart.key(field.path)) for field in patch.fields if field.how != "default"]
    patch = patch._replace(fields=fields, delivery=Delivery.VALUES)
    if helm.chart is not PLUGIN:
        return patch
    ref = DAEMON_SETS._replace(name=patch.ref.name, namespace=cluster.nvidia.namespace)
    return patch._replace(ref=ref, if_missing="Install the chart, or set nvidia.namespace and nvidia.helm.daemonSet.")


def _values(cluster: Cluster, vendor: str, helm: Helm, patch: Patch) -> dict[str, object]:
    """Return the values by their dotted keys."""
    chart = helm.chart
    values = {field.key: field.listed or field.value for field in patch.fields}
    for start, companions in chart.companions.items():
        if any(key.startswith(start) for key in values):
            values |= companions

    taints = [taint for pool in cluster.configured(vendor) for taint in pool.taints]
    if untolerated(taints, chart.nfd_tolerations):
        values[chart.nfd_key] = [*helm.kept_for_nfd, *tolerations_for(untolerated(taints, helm.kept_for_nfd))]
    if chart is PLUGIN and any(pool.sharing and pool.sharing.is_mps for pool in cluster.needing_configs(vendor)):
        values["gfd.enabled"] = True  # the MPS daemon selects one of its labels
    return values


def _values_files(cluster: Cluster, vendor: str, patch: Patch) -> Iterator[Output]:
    """Yield the values even if there are none, as the release refers to them."""
    helm = cluster.helm(vendor)
    assert helm
    context = {"vendor": vendor, "helm": helm, "values": _nested(_values(cluster, vendor, helm, patch))}
    yield Output(f"helm/{vendor}.yaml", "helm/values.yaml.j2", context, Reader.PEOPLE)
    if helm.values_namespace:
        yield Output(f"{vendor}-values.yaml", "helm/config-map.yaml.j2", context, Reader.ARGO_CD)


def _nested(values: dict[str, object]) -> Json:
    """Return the values as mappings within mappings. None stays, as it makes Helm drop an earlier value."""
    document: Json = {}
    for key, value in sorted(values.items()):
        *parents, last = key.split(".")
        mapping = document
        for parent in parents:
            mapping = mapping.setdefault(parent, {})
        mapping[last] = value
    return document


def _component(folder: str, patch: Patch) -> Iterator[Output]:
    """Yield a kustomize Component that makes the patch's edits, and keeps what the owner's object already has."""
    steps = _Steps(patch)
    metadata = {"name": patch.ref.name}
    body: Json = {"apiVersion": patch.ref.api_version, "kind": patch.ref.kind, "metadata": metadata}
    if any(field.path[0] == "spec" for field in patch.fields):
        body["spec"] = {}
    for field in patch.fields:
        if field.how == "set":
            put(body, field.path, field.value)
        else:
            getattr(steps, field.how)(field)
    prefix = f"gpugen-{patch.name}"  # kustomize refuses two transformers of one name
    context = {"ref": patch.ref, "body": body, "steps": steps, "prefix": prefix}
    yield Output(f"{folder}/kustomization.yaml", "patches/component.yaml.j2", context, Reader.PEOPLE)
    yield Output(f"{folder}/transformers/kustomization.yaml", "patches/transformers.yaml.j2", context, Reader.PEOPLE)
    yield Output(f"{folder}/transformers/entries.yaml", "patches/entries.yaml.j2", context, Reader.PEOPLE)


class _Steps:
    """Collects kustomize's steps. Each public method adds those for the fields whose `how` is its name.

    kustomize has no "unless it is there", so a step looks in a copy of `spec` and writes the answer to an annotation,
    which a later step selects by. `setup` makes the copies, and `cleanup` removes them and the annotations.
    """

    def __init__(self, patch: Patch) -> None:
        self.target = {"kind": patch.ref.kind, "name": patch.ref.name}
        self.values: list[Any] = []
        self.annotations: list[str] = []
        self.replacements: list[Json] = []

    @property
    def setup(self) -> list[Json]:
        """The JSON patch that makes the temporary copies.

        It also drops comments and sorts keys, as the patterns need.
        """
        copies = ({"op": "copy", "from": "/spec", "path": f"/{_SCRATCH}/{name}"} for name in self.annotations)
        return [{"op": "add", "path": f"/{_SCRATCH}", "value": {"values": self.values}}, *copies]

    @property
    def cleanup(self) -> list[Json]:
        paths = [f"/{_SCRATCH}", *(f"/metadata/annotations/{name}" for name in self.annotations)]
        return [{"op": "remove", "path": path} for path in paths]

    def default(self, field: Field) -> None:
        name, copy = self._question(field)
        # This puts "none" before the owner's value, so that "none" alone means that there is no value.
        self._replace(self._value("non"), copy, options={"create": True, "delimiter": "e", "index": -1})
        self._replace(copy, f"metadata.annotations.{name}")
        self._replace(self._value(field.value), str(field), select=self._where([f"{name}=none"]))

    def append(self, field: Field) -> None:
        for entry in field.value:
            self._replace(self._value(entry), f"{field}.[=^{_word(entry)}$|{_PLACEHOLDER}]")

    def taint(self, field: Field) -> None:
        for taint in map(Taint.from_json, field.value):
            lines = _line("effect", taint.effect) + _line("key", taint.key)
            lines += _line("value", taint.value, is_optional=not taint.value)
            present = [{"annotationSelector": self._has(field, f"^{lines}$")}]
            self._replace(self._value(taint.to_json()), f"{field}.[key={_PLACEHOLDER}]", reject=present)

    def tolerate(self, field: Field) -> None:
        """Add the missing tolerations.

        Each covers every value and effect of its key, so later edits restart nothing.
        """
        answers: dict[str, list[str]] = {}
        for taint in map(Taint.from_json, field.value["taints"]):
            answers.setdefault(taint.key, []).append(self._has(field, _tolerations_of(taint)))
        everything = [answer for each in answers.values() for answer in each]
        for key in dict.fromkeys([*(toleration["key"] for toleration in field.value["builtIn"]), *answers]):
            conditions: Json = {"reject": [{"annotationSelector": ",".join(answers.get(key, everything))}]}
            if key not in answers:  # any list replaces the operator's default toleration, so add that too
                effect = next(each["effect"] for each in field.value["builtIn"] if each["key"] == key)
                answer = self._has(field, _tolerations_of(Taint(key, effect)))
                conditions["select"] = self._where([answer.replace("=", "!=")])
            self._replace(
                self._value({"key": key, "operator": "Exists"}), f"{field}.[key={_PLACEHOLDER}]", **conditions
            )

    def _has(self, field: Field, pattern: str) -> str:
        """Add the steps that look for an entry whose YAML matches, and return the selector that holds if there is one.

        In a copy of the list, each such entry becomes a yes, and a no is appended. The first answer counts.
        """
        name, copy = self._question(field)
        self._replace(self._value({"is": "answer", "found": "yes"}), f"{copy}.[={pattern}|{_PLACEHOLDER}]")
        self._replace(self._value({"is": "answer", "found": "no"}), f"{copy}.[found={_PLACEHOLDER}]")
        self._replace(f"{copy}.[is=answer].found", f"metadata.annotations.{name}")
        return f"{name}=yes"

    def _question(self, field: Field) -> tuple[str, str]:
        """Return a new annotation's name, and the path of the field in the copy of `spec` that goes with it."""
        name = f"gpugen-{len(self.annotations)}"
        self.annotations.append(name)
        return name, ".".join((_SCRATCH, name, *field.path[1:]))

    def _value(self, value: Any) -> str:
        """Return the path at which a replacement finds this value."""
        if value not in self.values:
            self.values.append(value)
        return f"{_SCRATCH}.values.{self.values.index(value)}"

    def _where(self, answers: list[str]) -> Json:
        return self.target | {"annotationSelector": ",".join(answers)}

    def _replace(self, source: str, path: str, **more: Any) -> None:
        target = {"select": self.target, "fieldPaths": [path], "options": {"create": True}} | more
        self.replacements.append({"source": self.target | {"fieldPath": source}, "targets": [target]})


def _tolerations_of(taint: Taint) -> str:
    """Return a pattern for the YAML of any toleration of this taint. It follows `Taint.tolerated_by`."""
    exists = _line("operator", "Exists", is_optional=False) + _line("value", "")
    equals = _line("operator", "Equal") + _line("value", taint.value, is_optional=not taint.value)
    return f"^{_line('effect', taint.effect)}{_line('key', taint.key)}({exists}|{equals})$"


def _line(key: str, value: str, *, is_optional: bool = True) -> str:
    return rf"({key}:\s({_word(value)}|\W\W|null)\s*)?" if is_optional else rf"{key}:\s{_word(value)}\s*"


def _word(text: str) -> str:
    """Return a pattern for this text in quotes or without. A field path would split at a dot."""
    return r"\W?" + re.sub(r"\.", r"\\x2e", text) + r"\W?"
