"""Loads and checks inventories: the first step of every command that reads them."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from . import rules
from .findings import Finding, collate, has_errors
from .inventory import checks, loading
from .inventory.repository import Repository, root_of
from .model import Cluster
from .render import size
from .source import File, Position
from .wording import closest, quoted, suggest


class Fleet(NamedTuple):
    clusters: tuple[Cluster, ...]
    """The clusters without errors, by name."""
    findings: tuple[Finding, ...]
    broken: tuple[str, ...]
    """The names of the clusters with errors."""


def load(paths: Iterable[Path], root: Path | None = None) -> Fleet:
    """Read these files and folders. Files that they name must lie under `root`, by default their repository's."""
    repositories: dict[Path, Repository] = {}
    seen: dict[str, Path] = {}
    clusters, findings, broken = [], [], []
    for path in loading.discover(paths):
        if path.parent not in repositories:
            repositories[path.parent] = Repository(root or root_of(path))
        cluster, found = loading.load(path, repositories[path.parent])
        if cluster:
            found = list(_waive([*found, *checks.findings(cluster), *size.too_many_members(cluster)], cluster))
        if cluster and not has_errors(found):
            found += size.oversized_state(cluster)
        if (other := seen.setdefault(path.stem.lower(), path)) != path:
            message = f"{other} already describes a cluster of this name"
            found.append(Finding("invalid-name", Position(File(path)), message, "rename one of the files"))
        findings += [f if f.position.file.path == path else f._replace(clusters=(path.stem,)) for f in found]
        if cluster and not has_errors(found):
            clusters.append(cluster)
        else:
            broken.append(path.stem)
    findings = _without_shared_waivers(collate(findings), clusters)
    return Fleet(tuple(sorted(clusters, key=lambda cluster: cluster.name)), tuple(findings), tuple(broken))


def _waive(findings: Sequence[Finding], cluster: Cluster) -> Iterator[Finding]:
    """Yield the findings that no waiver covers, and findings about the waivers themselves."""
    waived: set[Finding] = set()
    for waiver in cluster.waivers:
        known = {name: rule for name, rule in rules.load().items() if rule.command == "check" or rule.waivable}
        rule = known.get(waiver.rule)
        covered = [finding for finding in findings if waiver.covers(finding)]
        if not rule:
            if (meant := closest(waiver.rule, known)) and known[meant].waivable:
                waived.update(filter(waiver._replace(rule=meant).covers, findings))
            cure = suggest(waiver.rule, known, "`gpugen explain` lists the rules")
            yield Finding("invalid-waiver", waiver.position, f"there is no rule {quoted(waiver.rule)} to waive", cure)
        elif not rule.waivable:
            yield Finding("invalid-waiver", waiver.position, f"{rule.name} cannot be waived", rule.cure)
        elif covered:
            waived.update(covered)
        elif rule.command == "check" and not cluster.doubts:
            cure = "remove it, or correct what it names"
            yield Finding("unused-waiver", waiver.position, f"this waiver of {rule.name} waives nothing", cure)
    yield from (finding for finding in findings if finding not in waived)


def _without_shared_waivers(findings: Sequence[Finding], clusters: Sequence[Cluster]) -> list[Finding]:
    """Drop `unused-waiver` for a waiver in a shared file that at least one cluster needs."""

    def needed_elsewhere(finding: Finding) -> bool:
        inheriting = {each.name for each in clusters if any(w.position == finding.position for w in each.waivers)}
        return bool(finding.clusters and inheriting - set(finding.clusters))

    return [finding for finding in findings if finding.rule != "unused-waiver" or not needed_elsewhere(finding)]
