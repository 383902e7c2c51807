"""Builds a Cluster from a validated inventory, section by section."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

from ..model import cluster
from ..model.charts import PLUGIN, Helm
from ..model.hardware import catalog as catalogs
from ..model.part import Part
from ..model.products import Products
from ..text import quantities
from ..text.findings import Finding, Report
from ..text.source import File, Position, Value
from ..text.wording import quoted
from . import helm, rollout, schema
from .pools import PoolReader
from .repository import Repository


class ClusterReader:
    def __init__(self, document: Value, repository: Repository, products: Products, report: Report) -> None:
        self.document = document
        self.repository = repository
        self.products = products
        self.report = report

    def read(self, path: Path) -> cluster.Cluster:
        setting = self.setting
        catalog = self.catalog()
        nvidia, amd = self.nvidia(), self.amd()
        reader = PoolReader(
            self.document, catalog, {"nvidia": nvidia.mig_strategy, "amd": amd.resource_naming}, self.report
        )
        self.named_files(self.document["pools"])
        release = [int(part) for part in setting("openshift").split(".")] if "openshift" in self.document else None
        pools = [reader.read(*item) for item in self.document["pools"].items()]
        pools = [replace(pool, pods_await_layout=self.pods_await_layout(pool, release)) for pool in pools]
        return cluster.Cluster(
            name=path.stem,
            path=path,
            openshift=(release[0], release[1]) if release else None,
            pools=tuple(sorted(pools, key=lambda pool: pool.name)),
            nvidia=nvidia,
            amd=amd,
            products=self.products,
            sections=self.sections({pool.gpu.vendor for pool in pools}),
            rollout=rollout.read(self.document, self.report),
            has_agent=reader.has_agent,
            agent=cluster.Agent(
                setting("agent", "namespace"),
                setting("agent", "image"),
                setting("agent", "schedule") is not False,
                self.resources(),
            ),
            owned_in_git=tuple(sorted(set(self.document.get("ownedInGit", ())))),
            argocd=self.argocd(),
            catalog=catalog,
            waivers=tuple(_waiver(entry) for entry in self.document["allow"] if "rule" in entry),
            source=self.document,
            doubts=self.report.doubts,
        )

    def pods_await_layout(self, pool: cluster.Pool, release: list[int] | None) -> bool:
        """Return whether an autoscaler starts whole nodes for the pool, and would for a pod that selects divided ones.

        At zero nodes, it must learn from an annotation of the set that a node will be divided. It reads that from
        OpenShift 4.14 on. Machine controllers rewrite the annotation, so it cannot be kept in Git.
        """
        autoscale = pool.source["autoscale"]
        if not (autoscale.data and pool.layout_name) or pool.is_whole:
            return False
        is_annotated = (release or []) >= [4, 14] and "machineSets" not in self.document.get("ownedInGit", ())
        return autoscale.get("min") != 0 or is_annotated

    def setting(self, *path: str) -> Any:
        """Return the value at a path, or the schema's default."""
        value = self.document.at(path)
        return schema.at(schema.of(self.products), *path).get("default") if value.data is None else value.data

    def nvidia(self) -> cluster.Nvidia:
        namespace, name, of_helm = self.operator("nvidia", "clusterPolicy")
        return cluster.Nvidia(namespace, name, self.setting("nvidia", "migStrategy"), of_helm)

    def amd(self) -> cluster.Amd:
        namespace, name, of_helm = self.operator("amd", "deviceConfig")
        naming, image = self.setting("amd", "resourceNaming"), self.setting("amd", "configManagerImage")
        return cluster.Amd(namespace, name, naming, image, of_helm)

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

    def catalog(self) -> catalogs.Catalog:
        catalog = catalogs.builtin()
        for name, entry in self.document["catalog"].items():
            try:
                catalog = catalog.amended(name, entry.plain())
            except ValueError as error:
                cure = "`gpugen gpus` lists the models to start from with `like`"
                self.report.add(Finding("invalid-catalog", entry.key, f"{name}: {error}", cure), "catalog", name)
        return catalog

    def resources(self) -> dict[str, dict[str, str]]:
        """Return the agent's requests and limits. The API server refuses a pod that requests more than its limit."""
        path, names = ("agent", "resources"), ("cpu", "memory")
        found = {
            side: {name: self.setting(*path, side, name) for name in names if self.setting(*path, side, name)}
            for side in ("requests", "limits")
        }
        if self.document.at(path).data is None:
            return found

        for side in found:
            for name, stated in self.document.at((*path, side)).items():
                if form := quantities.expected_form(name, stated.data):
                    message = f"`{name}` cannot be {quoted(stated.data)}"
                    self.report.add(Finding("schema", stated.position, message, f"write {form}"), *path)
        requests, limits = (
            {name: quantities.canonical(text) for name, text in side.items()} for side in found.values()
        )
        for name, limit in limits.items() if not self.report.doubts.about(*path) else ():
            if quantities.value(requests[name]) > quantities.value(limit):
                message = f"the agent's {name} request, {requests[name]}, is more than its limit, {limit}"
                cure = f"raise limits.{name}, or lower requests.{name}"
                self.report.add(Finding("schema", self.document.at(path).key, message, cure), *path)
        return {"requests": requests, "limits": limits}

    def argocd(self) -> cluster.ArgoCd | None:
        if "repoURL" not in self.document["argocd"]:
            return None
        url, revision, server, namespace, path = (
            self.setting("argocd", key) for key in ("repoURL", "revision", "server", "namespace", "path")
        )
        namespace = namespace or ("openshift-gitops" if "openshift" in self.document else "argocd")
        return cluster.ArgoCd(url, revision, server, namespace, path.strip("/"))


def _waiver(entry: Value) -> cluster.Waiver:
    scope = frozenset((key, value.data) for key, value in entry.items() if key not in ("rule", "reason"))
    return cluster.Waiver(entry.get("rule"), scope, entry["rule"].position)
