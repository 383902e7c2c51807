"""Builds a Cluster from a validated inventory, section by section."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from .. import model
from ..findings import Mistake
from ..hardware import catalog as catalogs
from ..hardware import dcgm
from ..source import File, Position, Value
from ..wording import quoted
from . import exports, schema
from .pools import PoolReader
from .report import Report
from .repository import Repository

_PREFERENCES = {name.lower(): name for name in ("MoreGPURequest", "LessCPURequest")}
_CRON_RANGES = (range(60), range(24), range(1, 32), range(1, 13), range(7))
_CRON_WORDS = {
    3: ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"),
    4: ("sun", "mon", "tue", "wed", "thu", "fri", "sat"),
}


class ClusterReader:
    def __init__(self, document: Value, repository: Repository, report: Report) -> None:
        self.document = document
        self.repository = repository
        self.report = report

    def read(self, path: Path) -> model.Cluster:
        setting = self.setting
        catalog = self.catalog()
        nvidia = model.Nvidia(*(setting("nvidia", key) for key in ("namespace", "clusterPolicy", "migStrategy")))
        amd = model.Amd(
            *(setting("amd", key) for key in ("namespace", "deviceConfig", "resourceNaming", "configManagerImage"))
        )
        pools = PoolReader(catalog, {"nvidia": nvidia.mig_strategy, "amd": amd.resource_naming}, self.report)
        release = [int(part) for part in setting("openshift").split(".")] if "openshift" in self.document else None
        return model.Cluster(
            name=path.stem,
            path=path,
            openshift=(release[0], release[1]) if release else None,
            pools=tuple(sorted((pools.read(*item) for item in self.document["pools"].items()), key=lambda p: p.name)),
            nvidia=nvidia,
            amd=amd,
            cloud_pak=self.cloud_pak(),
            scheduler=self.scheduler(),
            monitoring=self.monitoring(),
            services=self.services(),
            rollout=model.Rollout(
                max_unavailable=setting("rollout", "maxUnavailable"),
                busy_nodes=setting("rollout", "busyNodes"),
                timeout_seconds=self.timeout(),
                allow_driver_restart=setting("rollout", "allowDriverRestart"),
                config_delay_seconds=_seconds(setting("rollout", "configDelay")),
            ),
            agent=model.Agent(setting("agent", "namespace"), setting("agent", "image"), self.schedule()),
            owned_in_git=tuple(sorted(set(self.document.get("ownedInGit", ())))),
            argocd=self.argocd(),
            catalog=catalog,
            waivers=tuple(
                model.Waiver(entry.get("rule"), entry.get("pool"), entry.get("runtime"), entry["rule"].position)
                for entry in self.document["allow"]
                if "rule" in entry
            ),
            source=self.document,
            doubts=self.report.doubts,
        )

    def setting(self, *path: str) -> Any:
        """The value at a path, or the schema's default."""
        value = self.document
        for key in path:
            value = value[key]
        return schema.at(*path).get("default") if value.data is None else value.data

    def base_file(self, section: Value) -> tuple[File, Position]:
        reference = section["baseFile"]
        return self.repository.read(self.repository.named_by(reference), reference.position), reference.position

    def catalog(self) -> catalogs.Catalog:
        catalog = catalogs.builtin()
        for name, entry in self.document["catalog"].items():
            with self.report.reading("catalog", name):
                try:
                    catalog = catalog.amended(name, entry.plain())
                except ValueError as error:
                    cure = "`gpugen gpus` lists the models to start from with `like`"
                    raise Mistake("invalid-catalog", entry.key, f"{name}: {error}", cure) from None
        return catalog

    def cloud_pak(self) -> model.CloudPak | None:
        section = self.document["cloudPak"]
        if section.data is None:
            return None
        with self.report.reading("cloudPak", "url"):
            if (
                "credentialsSecret" in section
                and "url" not in section
                and not self.report.doubts.about("cloudPak", "url")
            ):
                cure = "add `url`, the address of the route `cpd`"
                raise Mistake("schema", section["credentialsSecret"].key, "there is nowhere to upload to", cure)
        url = section.get("url")
        runtimes = (self.runtime(name, value) for name, value in sorted(section["runtimes"].items()))
        return model.CloudPak(
            url and url.rstrip("/"),
            section.get("credentialsSecret"),
            self.setting("cloudPak", "placement"),
            tuple(runtimes),
        )

    def runtime(self, name: str, value: Value) -> model.Runtime:
        path = ("cloudPak", "runtimes", name)
        definition = None
        with self.report.reading(*path, "base"):
            if ("base" in value) == ("baseFile" in value) and not self.report.doubts.about(*path):
                cure = "name a definition on the cluster with `base`, or a downloaded one with `baseFile`"
                raise Mistake("schema", value.key, "a runtime needs exactly one of `base` and `baseFile`", cure)
            if value.get("base") == name:
                message = f"{name} would overwrite the definition that it is based on"
                raise Mistake("invalid-name", value.key, message, "give the runtime a name of its own")
            if "baseFile" in value:
                definition = exports.runtime_definition(*self.base_file(value))
        return model.Runtime(
            name=name,
            display_name=value.get("displayName", name),
            pools=tuple(sorted(set(value.get("pools", ())))),
            max_gpus=self.setting(*path, "maxGpus"),
            base=value.get("base"),
            definition=definition,
            source=value,
        )

    def scheduler(self) -> model.Scheduler | None:
        section = self.document["scheduler"]
        if section.data is None:
            return None
        export, namespace = None, self.setting("scheduler", "namespace")
        if "baseFile" in section:
            with self.report.reading("scheduler", "baseFile"):
                export, origin = exports.scheduler_config_map(*self.base_file(section))
                if origin and origin != namespace and not self.report.doubts.about("scheduler", "namespace"):
                    if "namespace" in section or not re.fullmatch(schema.SUBDOMAIN, origin):
                        message = f"the export is from namespace {quoted(origin)}, not {namespace}"
                        cure = "correct `namespace`, or export this cluster's own ConfigMap"
                        raise Mistake("invalid-base-file", section["baseFile"].position, message, cure)
                    namespace = origin
        preference = self.setting("scheduler", "nodePreference")
        return model.Scheduler(namespace, _PREFERENCES.get(preference.lower(), preference), export)

    def monitoring(self) -> model.Monitoring | None:
        section = self.document["monitoring"]
        metrics = []
        for entry in section["metrics"]:
            if isinstance(entry.data, str):
                metrics.append(dcgm.metric(entry.data))
            elif "name" in entry:
                metrics.append(dcgm.metric(entry.get("name"))._replace(**entry.plain()))
        dashboard = self.setting("monitoring", "dashboard")
        return model.Monitoring(dashboard, tuple(sorted(metrics))) if dashboard or metrics else None

    def services(self) -> tuple[model.Service, ...]:
        services = []
        for name, value in sorted(self.document["conductor"]["services"].items()):
            path = ("conductor", "services", name)
            if "baseFile" in value:
                with self.report.reading(*path):
                    profile = exports.conductor_profile(self.base_file(value)[0])
                    gpus, exclusive = self.setting(*path, "gpusPerInstance"), self.setting(*path, "exclusive")
                    services.append(model.Service(name, profile, gpus, exclusive))
        return tuple(services)

    def timeout(self) -> int:
        seconds = _seconds(self.setting("rollout", "timeout"))
        with self.report.reading("rollout", "timeout"):
            if not seconds:
                position = self.document["rollout"]["timeout"].position
                raise Mistake("schema", position, "no node can change in no time", "write a time such as 60m")
        return seconds

    def schedule(self) -> str | None:
        schedule = self.setting("agent", "schedule")
        if isinstance(schedule, bool):
            return schema.at("agent", "schedule")["default"] if schedule else None
        with self.report.reading("agent", "schedule"):
            for index, text in enumerate(schedule.split() if " " in schedule else ()):
                if not all(_is_cron_term(term, index) for term in text.lower().split(",")):
                    allowed = _CRON_RANGES[index]
                    message = f"{quoted(text)} is not valid as field {index + 1} of a schedule"
                    cure = f"use *, or numbers from {allowed[0]} to {allowed[-1]}, as in 5, 1-5 or */15"
                    raise Mistake("schema", self.document["agent"]["schedule"].position, message, cure)
        return " ".join(schedule.split())

    def argocd(self) -> model.ArgoCd | None:
        if "repoURL" not in self.document["argocd"]:
            return None
        url, revision, server, namespace, path = (
            self.setting("argocd", key) for key in ("repoURL", "revision", "server", "namespace", "path")
        )
        namespace = namespace or ("openshift-gitops" if "openshift" in self.document else "argocd")
        return model.ArgoCd(url, revision, server, namespace, path.strip("/"))


def _seconds(duration: str) -> int:
    units = {"h": 3600, "m": 60, "s": 1}
    return sum(int(number) * units[unit] for number, unit in re.findall(r"(\d+)(\D)", duration))


def _is_cron_term(term: str, field: int) -> bool:
    """The API server refuses a bad schedule, but only in the sync's last wave."""
    match = re.fullmatch(r"(?:[*?]|(\w{1,3})(?:-(\w{1,3}))?)(?:/[1-9][0-9]{0,3})?", term)
    if not match:
        return False
    allowed = _CRON_RANGES[field]
    words = dict(zip(_CRON_WORDS.get(field, ()), allowed, strict=False))
    ends = [int(end) if end.isdigit() else words.get(end, -1) for end in match.groups() if end]
    return all(end in allowed for end in ends) and ends == sorted(ends)
