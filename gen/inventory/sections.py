"""Builds a Cluster from a validated inventory, section by section."""

from pathlib import Path
from typing import Any

from ..model.charts import PLUGIN, Helm
from ..model.cluster import Agent, Amd, ArgoCd, Cluster, Nvidia, Waiver
from ..model.hardware.catalog import Catalog, builtin
from ..model.part import Part
from ..model.products import Products
from ..text import quantities
from ..text.findings import Finding, Report
from ..text.source import File, Position, Value
from ..text.wording import quoted
from . import helm, schema
from .pools import PoolReader
from .repository import Repository
from .rollout import RolloutReader

_RESOURCES = ("agent", "resources")


class ClusterReader:
    def __init__(self, document: Value, repository: Repository, products: Products, report: Report) -> None:
        self.document = document
        self.repository = repository
        self.products = products
        self.report = report

    def read(self, path: Path) -> Cluster:
        catalog, openshift = self.catalog(), self.openshift()
        self.named_files(self.document["pools"])
        reader = PoolReader(self.document, catalog, openshift, self.report)
        pools = [reader.read(name, value) for name, value in self.document["pools"].items()]
        return Cluster(
            name=path.stem,
            path=path,
            openshift=openshift,
            pools=tuple(sorted(pools, key=lambda pool: pool.name)),
            nvidia=self.nvidia(),
            amd=self.amd(),
            products=self.products,
            sections=self.sections({pool.vendor for pool in pools}),
            rollout=RolloutReader(self.document, self.report).read(),
            has_agent=self.document["agent"].data is not False,
            agent=self.agent(),
            owned_in_git=tuple(sorted(set(self.document.get("ownedInGit", ())))),
            argocd=self.argocd(),
            catalog=catalog,
            waivers=tuple(_waiver(entry) for entry in self.document["allow"] if "rule" in entry),
            source=self.document,
            doubts=self.report.doubts,
        )

    def openshift(self) -> tuple[int, int] | None:
        if "openshift" not in self.document:
            return None
        major, minor, *_ = self.setting("openshift").split(".")
        return int(major), int(minor)

    def setting(self, *path: str) -> Any:
        """Return the value at a path, or the schema's default."""
        value = self.document.at(path)
        return schema.at(schema.of(self.products), *path).get("default") if value.data is None else value.data

    def nvidia(self) -> Nvidia:
        namespace, name, of_helm = self.operator("nvidia", "clusterPolicy")
        return Nvidia(namespace, name, self.setting("nvidia", "migStrategy"), of_helm)

    def amd(self) -> Amd:
        namespace, name, of_helm = self.operator("amd", "deviceConfig")
        naming, image = self.setting("amd", "resourceNaming"), self.setting("amd", "configManagerImage")
        return Amd(namespace, name, naming, image, of_helm)

    def operator(self, vendor: str, name_key: str) -> tuple[str, str, Helm | None]:
        """Return an operator's namespace, its object's name and its `helm`, whose chart gives the defaults."""
        section = self.document[vendor]
        of_helm = helm.read(section["helm"], vendor)
        if not of_helm:
            return self.setting(vendor, "namespace"), self.setting(vendor, name_key), None
        chart = of_helm.chart
        name = section["helm"]["daemonSet"] if chart is PLUGIN else section[name_key]
        return section.get("namespace", chart.namespace), name.data or chart.object_name, of_helm

    def sections(self, vendors: set[str]) -> dict[str, object]:
        """Read the products in use: those whose section or pool key is there, and the pools' vendors."""
        pool_keys = {key for _, pool in self.document["pools"].items() for key, _ in pool.items()}
        used = [
            name
            for name, product in self.products.declared.items()
            if product.key in self.document or name in vendors or pool_keys & product.pool_keys.keys()
        ]
        parts = self.products.parts("render", Part, used)
        return dict.fromkeys(used) | {name: part.read(self) for name, part in parts.items()}

    def named_files(self, section: Value) -> list[tuple[str, Value]]:
        """Return the sorted entries of a section whose names become file names.

        Report names that differ only in case, which macOS and Windows would take for one file.
        """
        seen: dict[str, str] = {}
        for name, value in section.items():
            other = seen.setdefault(name.lower(), name)
            if other != name:
                message = f"{name} differs from {other} only in case"
                self.report.add(Finding("invalid-name", value.key, message, "rename one"))
        return sorted(section.items())

    def base_file(self, section: Value) -> tuple[File, Position]:
        """Return the file that the section's `baseFile` names, and the position at which to report its faults."""
        reference = section["baseFile"]
        return self.repository.read(self.repository.named_by(reference), reference.position), reference.position

    def catalog(self) -> Catalog:
        catalog = builtin()
        for name, entry in self.document["catalog"].items():
            try:
                catalog = catalog.amended(name, entry.plain())
            except ValueError as error:
                cure = "`gpugen gpus` lists the models to start from with `like`"
                self.report.add(Finding("invalid-catalog", entry.key, f"{name}: {error}", cure), "catalog", name)
        return catalog

    def agent(self) -> Agent:
        is_scheduled = self.setting("agent", "schedule") is not False
        return Agent(self.setting("agent", "namespace"), self.setting("agent", "image"), is_scheduled, self.resources())

    def resources(self) -> dict[str, dict[str, str]]:
        """Return the agent's requests and limits. The API server refuses a pod that requests more than its limit."""
        requests, limits = self.amounts("requests"), self.amounts("limits")
        if self.document.at(_RESOURCES).data is None or self.report.doubts.about(*_RESOURCES):
            return {"requests": requests, "limits": limits}
        for name, limit in limits.items():
            if quantities.value(requests[name]) > quantities.value(limit):
                message = f"the agent's {name} request, {requests[name]}, is more than its limit, {limit}"
                cure = f"raise limits.{name}, or lower requests.{name}"
                self.report.add(Finding("schema", self.document.at(_RESOURCES).key, message, cure))
        return {"requests": requests, "limits": limits}

    def amounts(self, side: str) -> dict[str, str]:
        """Return the agent's `requests` or `limits`, as the API server would store them."""
        amounts = {name: self.setting(*_RESOURCES, side, name) for name in ("cpu", "memory")}
        for name, stated in self.document.at((*_RESOURCES, side)).items():
            amounts[name] = quantities.canonical(stated.data)
            if form := quantities.expected_form(name, stated.data):
                message = f"`{name}` cannot be {quoted(stated.data)}"
                self.report.add(Finding("schema", stated.position, message, f"write {form}"), *_RESOURCES)
        return {name: amount for name, amount in amounts.items() if amount}

    def argocd(self) -> ArgoCd | None:
        if "repoURL" not in self.document["argocd"]:
            return None
        url, revision, server, namespace, path = (
            self.setting("argocd", key) for key in ("repoURL", "revision", "server", "namespace", "path")
        )
        namespace = namespace or ("openshift-gitops" if "openshift" in self.document else "argocd")
        return ArgoCd(url, revision, server, namespace, path.strip("/"))


def _waiver(entry: Value) -> Waiver:
    scope = frozenset((key, value.data) for key, value in entry.items() if key not in ("rule", "reason"))
    return Waiver(entry.get("rule"), scope, entry["rule"].position)
