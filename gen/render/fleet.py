"""Loads and checks inventories: the first step of every command that reads them."""

import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from ..inventory import checks, loading
from ..inventory.repository import Repository, discover, root_of
from ..model.cluster import Cluster
from ..model.part import Reader
from ..model.products import Products
from ..text import limits
from ..text.findings import Finding, collate, has_errors
from ..text.source import File, Position
from ..text.wording import closest, quoted, suggest
from . import files, patches

# An upper bound for the settings.
_FIXED_BYTES = 20_000
_LONGEST_INDENT = 2 * limits.INVENTORY_NESTING


class Fleet(NamedTuple):
    clusters: tuple[Cluster, ...]
    """The clusters without errors, by name."""
    findings: tuple[Finding, ...]
    broken: tuple[str, ...]
    """The names of the clusters with errors."""


def load(paths: Iterable[Path], products: Products, repository: Repository | None = None) -> Fleet:
    """Read these files and folders. The files that they name come from `repository`, by default their own."""
    repositories: dict[Path, Repository] = {}
    seen: dict[str, Path] = {}
    clusters, findings, broken = [], [], []
    for path in discover(paths):
        if path.parent not in repositories:
            repositories[path.parent] = repository or Repository(root_of(path))
        cluster, found = loading.load(path, repositories[path.parent], products)
        found = _checked(cluster, found) if cluster else products.graded(found)
        other = seen.setdefault(path.stem.lower(), path)
        if other != path:
            message = f"{other} already describes a cluster of this name"
            found.append(Finding("invalid-name", Position(File(path)), message, "rename one of the files"))
        for finding in found:
            is_inherited = finding.position.file.path != path
            findings.append(finding._replace(clusters=(path.stem,)) if is_inherited else finding)
        if cluster and not has_errors(found):
            clusters.append(cluster)
        else:
            broken.append(path.stem)
    findings = [finding for finding in collate(findings) if not _is_waiver_used_elsewhere(finding, clusters)]
    return Fleet(tuple(sorted(clusters, key=lambda cluster: cluster.name)), tuple(findings), tuple(broken))


def _checked(cluster: Cluster, of_reading: Sequence[Finding]) -> list[Finding]:
    """Return all that is found in a cluster and not waived. Only a sound cluster's files can be checked."""
    found = [*of_reading, *checks.findings(cluster), *_too_many_members(cluster)]
    found = cluster.products.graded(_waive(found, cluster))
    if has_errors(found):
        return found
    return [*found, *patches.findings(cluster), *_oversized_state(cluster)]


def _waive(findings: Sequence[Finding], cluster: Cluster) -> Iterator[Finding]:
    """Yield the findings that no waiver covers, and findings about the waivers themselves."""
    waived: set[Finding] = set()
    for waiver in cluster.waivers:
        rules = cluster.products.rules
        known = {name: rule for name, rule in rules.items() if rule.command == "check" or rule.waivable}
        rule = known.get(waiver.rule)
        covered = [finding for finding in findings if waiver.covers(finding)]
        if not rule:
            meant = closest(waiver.rule, known)
            if meant and known[meant].waivable:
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


def _is_waiver_used_elsewhere(finding: Finding, clusters: Sequence[Cluster]) -> bool:
    """Return whether this is `unused-waiver`, for a waiver in a shared file that at least one cluster needs."""
    if finding.rule != "unused-waiver" or not finding.clusters:
        return False
    others = [cluster for cluster in clusters if cluster.name not in finding.clusters]
    return any(waiver.position == finding.position for cluster in others for waiver in cluster.waivers)


def _too_many_members(cluster: Cluster) -> Iterator[Finding]:
    parts = len(files.member_parts(cluster))
    if parts > limits.MEMBER_CONFIG_MAPS:
        yield Finding(
            "plan-too-large",
            cluster.source["pools"].key,
            f"the node names need {parts} ConfigMaps, and the limit is {limits.MEMBER_CONFIG_MAPS}",
            "use a `selector` for the largest pools",
        )


def _oversized_state(cluster: Cluster) -> Iterator[Finding]:
    """Find a desired state that is too large for its ConfigMap."""
    if not cluster.has_agent or state_bytes_at_most(cluster) <= limits.CONFIG_MAP_BYTES:
        return
    size = state_bytes(cluster)
    if size > limits.CONFIG_MAP_BYTES:
        yield Finding(
            "plan-too-large",
            cluster.source["pools"].key,
            f"the desired state takes {size:,} bytes, and its ConfigMap holds {limits.CONFIG_MAP_BYTES:,}",
            "merge similar pools, and use `base` instead of `baseFile` where there is a choice",
        )


def state_bytes_at_most(cluster: Cluster) -> int:
    """Return a bound on the desired state's size, without rendering: three times its values, plus indents."""
    of_products = [file.context for file in files.of_products(cluster) if Reader.AGENT in file.reader]
    text = json.dumps(of_products, default=repr)
    values: list[object] = [text, cluster.rollout.to_json()]
    for pool in cluster.pools:
        values += [pool.name, pool.labels, pool.selector or pool.machine_sets, pool.resources, files.hardware(pool)]
        # These count several times, as the keys and indents that they are written with outweigh them.
        values += [pool.taints * 3, pool.out_of_service * 2, pool.rollout and [pool.rollout.to_json()] * 2]
    indents = sum(map(text.count, ",[]{}")) * _LONGEST_INDENT  # each of these may start a line
    return _FIXED_BYTES + files.inline_bytes(cluster) + 3 * limits.applied_bytes(values) + indents


def state_bytes(cluster: Cluster) -> int:
    from .templates import Templates  # `check` seldom needs Jinja, which is slow to import

    in_state = [file for file in files.for_agent(cluster) if not file.config_map]
    return limits.applied_bytes(Templates().texts(in_state, cluster))
