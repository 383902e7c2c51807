"""Builds the pools. A value with a mistake is left out, so that the rest of its pool is still checked."""

from dataclasses import replace
from typing import Any

from ..core.kube.drivers import Driver
from ..core.kube.taints import Taint
from ..core.vendors import VENDORS
from ..model.charts import PLUGIN
from ..model.cluster import Pool, Removals
from ..model.hardware.catalog import Catalog, GpuModel
from ..text import hosts, limits
from ..text.findings import Finding, Mistake, Report
from ..text.source import Value
from ..text.wording import count, listing, quoted
from . import layouts, metadata
from .rollout import RolloutReader

_MEMBERS = {"nodes": "`nodes`", "selector": "a `selector`", "machineSets": "`machineSets`"}


class PoolReader:
    def __init__(self, document: Value, catalog: Catalog, openshift: tuple[int, int] | None, report: Report) -> None:
        self.document = document
        self.catalog = catalog
        self.openshift = openshift
        self.report = report
        self.listed: dict[str, tuple[str, Value]] = {}
        """The pool and the entry of each node so far."""
        self.room = limits.NODES_PER_CLUSTER
        """How many more names may be expanded. Repeated and invalid ones count too, as they take the same time."""

    def read(self, name: str, value: Value) -> Pool:
        path = ("pools", name)
        gpu = self.gpu(value["gpu"], path)
        gpus = value.get("gpusPerNode", 0)
        layout = self.layout(value, gpu, gpus, path)
        earlier_layouts = [
            self.layout(entry, gpu, gpus, (*path, "earlierLayouts", str(index)))
            for index, entry in enumerate(value["earlierLayouts"])
        ]
        with self.report.reading(*path, "nodes"):
            self.check_membership(value, path)
        gpu = gpu or GpuModel(value.get("gpu", ""))
        strategy = self.document.at(tuple(VENDORS[gpu.vendor].strategy_key.split("."))).data
        nodes = self.nodes(name, value["nodes"])
        taints = self.taints(value["taints"], (*path, "taints"))
        sets = tuple(sorted({entry.data for entry in value["machineSets"]}))
        pool = Pool(
            name=name,
            gpu=gpu,
            gpus_per_node=gpus,
            strategy="mixed" if strategy == "mixed" else "single",
            nodes=nodes,
            selector=metadata.labels(value["selector"], (*path, "selector"), self.report) or None,
            machine_sets=sets,
            expected_nodes=value.get("expectedNodes", len(sets) * value["autoscale"].get("max", 0) or None),
            **layout,
            driver=self.driver(value, gpu),
            config_aliases=tuple(sorted(set(value.get("configAliases", ())))),
            user_labels=metadata.labels(value["labels"], (*path, "labels"), self.report),
            taints=taints,
            tolerate=self.taints(value["tolerate"], (*path, "tolerate")),
            out_of_service=self.out_of_service(value, nodes, path),
            rollout=RolloutReader(self.document, self.report, name).read() if value["rollout"].data else None,
            remove=self.removals(value, taints, (*path, "remove")),
            describe_only=value.get("describeOnly", False),
            has_agent=self.document["agent"].data is not False,
            has_mig_manager=self.document["nvidia"]["helm"]["chart"].data != PLUGIN.name,
            source=value,
        )
        earlier = tuple(replace(pool, describe_only=False, **each) for each in earlier_layouts)
        return replace(pool, earlier=earlier, pods_await_layout=self.pods_await_layout(pool))

    def pods_await_layout(self, pool: Pool) -> bool:
        """Return whether an autoscaler starts whole nodes for the pool, and would for a pod that selects divided ones.

        At zero nodes, it must learn from an annotation of the set that a node will be divided. It reads that from
        OpenShift 4.14 on. Machine controllers rewrite the annotation, so it cannot be kept in Git.
        """
        autoscale = pool.source["autoscale"]
        if not (autoscale.data and pool.layout_name) or pool.is_whole:
            return False
        if autoscale.get("min") != 0:
            return True
        is_in_git = "machineSets" in self.document.get("ownedInGit", ())
        return (self.openshift or (0, 0)) >= (4, 14) and not is_in_git

    def layout(self, value: Value, gpu: GpuModel | None, gpus: int, path: tuple[str, ...]) -> dict[str, Any]:
        """Return the fields of a Pool that say how its GPUs are divided and shared."""
        mig = partition = sharing = None
        if gpu and gpus:
            if not self.report.doubts.about(*path, "mig"):
                with self.report.reading(*path, "mig"):
                    mig = layouts.mig(value["mig"], gpu, gpus, self.catalog)
            if not self.report.doubts.about(*path, "partition"):
                with self.report.reading(*path, "partition"):
                    partition = layouts.partition(value["partition"], gpu, gpus)
        with self.report.reading(*path, "timeSlicing"):
            sharing = layouts.sharing(value)
        return {"mig": mig, "partition": partition, "sharing": sharing}

    def driver(self, pool: Value, gpu: GpuModel) -> Driver | None:
        if "driver" not in pool or gpu.vendor != "nvidia" or pool.get("describeOnly"):
            return None
        settings = self.document["nvidia"].get("driver", {})
        # gpugen's drivers tolerate every taint, so tolerations are no reason for a new driver.
        return Driver(pool["driver"].data, {key: value for key, value in settings.items() if key != "tolerations"})

    def gpu(self, value: Value, path: tuple[str, ...]) -> GpuModel | None:
        if value.data is None:
            return None
        gpu = self.catalog.find(value.data)
        if self.has_invalid_entry(value.data, gpu):
            self.report.doubts.add((*path, "gpu"))
            return None
        if not gpu:
            message, cure = self.catalog.objection(value.data), self.catalog.advice(value.data)
            self.report.add(Finding("unknown-gpu", value.position, message, cure), *path, "gpu")
        return gpu

    def has_invalid_entry(self, spelling: str, gpu: GpuModel | None) -> bool:
        """Return whether an invalid `catalog` entry was meant for this model, under any of its names."""
        entries = {doubt[1] for doubt in self.report.doubts if doubt[0] == "catalog" and doubt[1:]}
        meant = (self.catalog.find(name) is gpu if gpu else name.lower() == spelling.lower() for name in entries)
        return ("catalog",) in self.report.doubts or any(meant)

    def check_membership(self, pool: Value, path: tuple[str, ...]) -> None:
        keys = [key for key in _MEMBERS if key in pool][:2]
        if len(keys) == 2:
            inherited = [key for key in keys if pool[key].key.file != pool.key.file]
            cure = f"drop the inherited one with `{inherited[0]}: null`" if inherited else "remove one"
            message = f"a pool has {_MEMBERS[keys[0]]} or {_MEMBERS[keys[1]]}, not both"
            raise Mistake("schema", pool[keys[1]].key, message, cure)
        if not (keys or any(self.report.doubts.about(*path, key) for key in _MEMBERS)):
            cure = "list its nodes, or write `nodes: []` for a pool that is empty for now"
            raise Mistake("schema", pool.key, "this pool needs `nodes`, a `selector` or `machineSets`", cure)

    def nodes(self, pool: str, entries: Value) -> tuple[str, ...]:
        found = []
        for entry in entries:
            try:
                names = self.names(entry)
            except Mistake as mistake:
                self.report.add(mistake.finding, "pools", pool, "nodes")
                continue
            repeated = []
            for name in names:
                if name in self.listed:
                    repeated.append(name)
                else:
                    self.listed[name] = pool, entry
                    found.append(name)
            if repeated:
                self.report.add(self.duplicate(repeated, pool, entry))
        return tuple(hosts.in_order(found))

    def names(self, entry: Value) -> list[str]:
        if self.room < 0:
            return []  # reported at the entry that went past the limit
        self.room -= metadata.node_count(entry)
        if self.room < 0:
            message = f"{quoted(entry.data)} takes the cluster past {limits.NODES_PER_CLUSTER:,} listed nodes"
            raise Mistake("too-large", entry.position, message, "check the range, or use a `selector`")
        return metadata.node_names(entry)

    def duplicate(self, names: list[str], pool: str, entry: Value) -> Finding:
        other, first = self.listed[names[0]]
        subject = f"{names[0]} is" if len(names) == 1 else f"{count(len(names), 'node')} ({listing(names, most=4)}) are"
        where = f"twice in pool {pool}" if other == pool else f"in pools {other} and {pool}"
        message = f"{subject} listed {where}, on lines {first.position.line} and {entry.position.line}"
        return Finding("duplicate-node", entry.position, message, "list each node once", also=first.position)

    def out_of_service(self, pool: Value, nodes: tuple[str, ...], path: tuple[str, ...]) -> tuple[str, ...]:
        found: set[str] = set()
        is_listed = "nodes" in pool and not self.report.doubts.about(*path, "nodes")
        for entry in pool["outOfService"]:
            with self.report.reading(*path, "outOfService"):
                if len(found) + metadata.node_count(entry) > limits.OUT_OF_SERVICE:
                    message = f"{quoted(entry.data)} takes more than {limits.OUT_OF_SERVICE:,} nodes out of service"
                    raise Mistake("too-large", entry.position, message, "check the range")
                names = metadata.node_names(entry)
                unlisted = sorted(set(names).difference(nodes), key=hosts.natural)
                if is_listed and unlisted:
                    message = f"pool {path[-1]} does not list {listing(unlisted, most=4)}"
                    cure = "correct the name, or keep the node under `nodes` too, so that it keeps its taints"
                    raise Mistake("not-in-pool", entry.position, message, cure)
                found.update(names)
        return tuple(sorted(found, key=hosts.natural))

    def taints(self, entries: Value, path: tuple[str, ...]) -> tuple[Taint, ...]:
        found: dict[str, Taint] = {}
        for entry in entries:
            if isinstance(entry.data, dict) and not ("key" in entry and "effect" in entry):
                continue  # reported with the schema
            with self.report.reading(*path):
                taint = metadata.taint(entry)
                if taint.identity in found:
                    message = f"this pool already has a taint {taint.identity}"
                    raise Mistake("invalid-taint", entry.position, message, "keep one taint for each key and effect")
                found[taint.identity] = taint
        return tuple(sorted(found.values()))

    def removals(self, pool: Value, kept: tuple[Taint, ...], path: tuple[str, ...]) -> Removals:
        labels, taints = set(), set()
        for entry in pool["remove"]["labels"]:
            with self.report.reading(*path):
                labels.add(metadata.removed_label(entry, pool))
        for entry in pool["remove"]["taints"]:
            with self.report.reading(*path):
                taints.add(metadata.removed_taint(entry, kept))
        return Removals(tuple(sorted(labels)), tuple(sorted(taints)))
