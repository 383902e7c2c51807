"""Makes a plan by comparing the present inventories with an earlier commit or folder."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from ... import __version__
from ...analysis import assumed
from ...analysis.assumed import Transition
from ...analysis.state import Members, State
from ...core.kube.reasons import Refused
from ...model.capacity import Shift
from ...model.cluster import Cluster
from ...model.products import Products
from ...observe.git import Base
from ...render import folder, overlays
from ...render.folder import ARGOCD, BASE
from ...render.overlays import Overlay
from ...text import hosts, versions
from ...text.wording import count, listing
from ..part import Part
from . import by_hand, nodes, settings, upgrade
from .changes import Change, Kind, Plan


def plan(base: Base, clusters: Sequence[Cluster], products: Products, templates: Path | None = None) -> Plan:
    """Return the plan for going from `base` to these clusters."""
    # The earlier inventories as this gpugen renders them. Committed overlays win, as they are what the clusters run.
    expected = _render(base.loaded.clusters, products, templates, base.kept)
    before, after = {**expected, **base.committed}, _render(clusters, products, templates, base.kept)
    if base.kept is not None and BASE in before:  # the clusters that are left out may need it
        after.setdefault(BASE, before[BASE])
    olds = {cluster.name: cluster for cluster in base.loaded.clusters}
    names = sorted({*before, *after, *base.loaded.broken} - {BASE, ARGOCD}, key=hosts.natural)

    earlier, notes = {}, list(_notes(base))
    for name in names:
        try:
            earlier[name] = State.read(olds.get(name), before.get(name, {}))
        except Refused:
            notes.append(f"The committed overlay of {name} cannot be read, so only the inventories were compared.")
            earlier[name] = State.rendered(olds.get(name), expected.get(name, {}))
    later = {cluster.name: State.rendered(cluster, after[cluster.name]) for cluster in clusters}
    renames = assumed.renames(earlier, later)
    changes, capacity = _of_clusters(earlier, later, renames)
    has_changes = any(changes.values())

    files = unaccounted = folder.differences(before, after)
    if base.version and base.version != __version__:
        upgraded = {**before, **expected}
        disrupts = {name: _disrupts(olds.get(name), before[name], upgraded[name]) for name in names if name in before}
        changes[BASE] = [_upgrade(base.version, before, upgraded, disrupts)]
        unaccounted = folder.differences(upgraded, after)
    for name in sorted({file.overlay for file in unaccounted} - {*renames.values()}):
        edited = [file for file in unaccounted if file.overlay == name]
        is_explained = has_changes if name in (BASE, ARGOCD) else bool(changes[name])
        changes.setdefault(name, []).extend(_unexplained(edited, expected.get(name), is_explained=is_explained))
    return Plan(
        base=base.title,
        changes=changes,
        capacity=capacity,
        folder=base.overlays.as_posix(),
        files=files,
        notes=notes,
    )


def _of_clusters(
    earlier: Mapping[str, State], later: Mapping[str, State], renames: Mapping[str, str]
) -> tuple[dict[str, list[Change]], dict[str, tuple[Shift, ...]]]:
    """Return each cluster's changes, and the shifts in its capacity unless its earlier inventory is unknown."""
    earlier = {name: earlier[renames.get(name, name)] for name in earlier if name not in renames.values()}
    departures = assumed.departures(earlier, later)
    changes, capacity = {}, {}
    for name, old in earlier.items():
        if name not in later:
            changes[name] = [_deleted(old)]
            continue
        transition = Transition(old, later[name], departures)
        changes[name] = [_renamed(renames[name])] if name in renames else []
        changes[name] += _of_cluster(transition)
        if old.cluster or not old.files:
            capacity[name] = transition.capacity()
    return changes, capacity


def _upgrade(
    old: str, before: Mapping[str, Overlay], after: Mapping[str, Overlay], disrupts: Mapping[str, bool | None]
) -> Change:
    """Return the entry for a change of gpugen's own version, apart from any change to the inventories."""
    disrupted = [name for name, answer in disrupts.items() if answer]
    unknown = [name for name, answer in disrupts.items() if answer is None]
    effect = f"not checked for {listing(unknown, most=6)}" if unknown else "drains nothing"
    if disrupted:
        effect = f"disrupts {listing(disrupted, most=6)}"
    files = len(folder.differences(before, after))
    details = [f"The version alone changes {count(files, 'overlay file')}. The next sync installs its agent."]
    if old.startswith(("0.1.", "0.2.")):
        details.append("The agent becomes a Deployment that runs all the time, whatever cron schedule it had.")
    details += upgrade.effects(before, after)
    if is_downgrade := versions.is_newer(old):
        details.append(f"This is a downgrade. Unless you mean it, install gpugen {versions.short(old)}.")
    kind = Kind.ATTENTION if disrupted or unknown or is_downgrade else Kind.OTHER
    return Change(kind, f"gpugen {versions.short(old)} -> {versions.short()}: {effect}", tuple(details))


def _disrupts(cluster: Cluster | None, before: Overlay, after: Overlay) -> bool | None:
    """Return whether going from one rendering of an inventory to another stops pods.

    Return None if the inventory has errors or is missing, or the first rendering cannot be read.
    """
    if not cluster:
        return None
    try:
        found = _of_cluster(Transition(State.read(cluster, before), State.rendered(cluster, after), {}))
    except Refused:
        return None
    return any(change.kind is Kind.DISRUPTIVE for change in found)


def _render(
    clusters: Sequence[Cluster], products: Products, templates: Path | None, kept: Overlay | None
) -> dict[str, Overlay]:
    """Return the overlays with Unix line ends, which is how committed overlays are read."""
    rendered = overlays.render(clusters, products, templates, kept) if clusters or kept is not None else {}
    return {name: {p: text.replace("\r\n", "\n") for p, text in files.items()} for name, files in rendered.items()}


def _notes(base: Base) -> Iterator[str]:
    broken = base.loaded.broken
    if rendered := [name for name in broken if name in base.committed]:
        yield (
            f"Before this change, {listing(rendered)} had errors. Nodes were compared with the committed overlay; "
            "capacity and other settings were not compared."
        )
    if unrendered := [name for name in broken if name not in base.committed]:
        yield f"Before this change, {listing(unrendered)} had errors and no overlay, and so counts as new."


def _of_cluster(transition: Transition) -> Iterator[Change]:
    before, after = transition.before, transition.after
    if not before.files:
        yield Change(Kind.NODES, "Add the cluster")
    yield from nodes.changes(transition)
    yield from by_hand.changes(before, after)
    for part in transition.cluster.products.parts("review", Part).values():
        yield from part.changes(before, after)
    yield from settings.changes(before, after)
    if before.files and not before.cluster:  # with no inventory to compare, files are the only sign of other settings
        edited = folder.differences({"": before.files}, {"": after.files})
        if edited:
            yield _files_change(edited)


def _renamed(former: str) -> Change:
    details = (
        f"It has nodes of {former}, so it is taken for the same cluster. If it is another, add it in a separate merge.",
        f"Argo CD must stop syncing the overlay {former}, and sync the new one.",
    )
    return Change(Kind.ATTENTION, f"Rename the inventory from {former}", details)


def _deleted(before: State) -> Change:
    names = [node for pool in before.pools.values() for node in before.members(pool).names]
    detail = "Its nodes keep their labels, taints and layouts. To undo gpugen's edits, first sync it with no pools."
    summary = "Delete the inventory, which undoes nothing on the cluster"
    return Change(Kind.ATTENTION, summary, (detail,), Members.named(names) if names else None)


def _unexplained(files: list[folder.Change], expected: Overlay | None, *, is_explained: bool) -> Iterator[Change]:
    """Yield a change for files that would change even with the same inventories, or that no other change explains."""
    if stale := [file for file in files if expected is not None and file.before != expected.get(file.path)]:
        what = "the agent's program" if _paths(stale) == f"{BASE}/agent.yaml" else _paths(stale)
        cause = "Either the templates differ, or the committed overlays were stale or edited by hand."
        yield Change(Kind.ATTENTION, f"Overlays change where the inventory does not: {what}", (cause,))
    elif not is_explained:
        yield _files_change(files)


def _files_change(files: list[folder.Change]) -> Change:
    return Change(Kind.OTHER, f"Overlay files change: {_paths(files)}")


def _paths(files: list[folder.Change]) -> str:
    return listing((f"{BASE}/{file.path}" if file.overlay == BASE else file.path for file in files), most=6)
