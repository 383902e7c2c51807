"""The commands that start, check and render a repository of inventories."""

from __future__ import annotations

import contextlib
import functools
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ..text.errors import GpugenError, Missing
from ..text.wording import count, listing, suggest
from . import common, output

if TYPE_CHECKING:
    from ..model.cluster import Cluster
    from ..render.folder import Change, Folder


@click.command("init", short_help="Start a repository: an inventory, a schema and a workflow.")
@click.argument("folder", metavar="[DIR]", default=".", type=click.Path(file_okay=False, path_type=Path))
@click.option(
    "--install-from",
    "url",
    metavar="GIT_URL",
    help="Where the workflow installs gpugen from. Without it, the workflow reads the repository variable GPUGEN_URL.",
)
def init_command(folder: Path, url: str | None) -> None:
    """Write a commented inventory, its schema for editors, .gitattributes and a GitHub workflow.

    DIR is where the inventories and overlays go (default: this folder). If it is inside a repository, the workflow goes
    in the root, and runs in DIR. A file that exists is never overwritten.

    \b
    Examples:
      gpugen init
      gpugen init gpus --install-from https://git.example.com/tools/gpugen.git@v0.3.0
    """
    import shlex

    from ..products import PRODUCTS
    from ..render import starter

    problem = None if url is None else starter.url_problem(url)
    if problem:
        raise click.BadParameter(problem, param_hint="--install-from")
    wanted = starter.files(folder, url, PRODUCTS)
    written = starter.write(wanted)
    workflow = starter.repository_of(folder) / starter.WORKFLOW
    for path in wanted:
        output.result(f"Wrote {path}\n" if path in written else f"Kept  {path}, which exists\n")

    advice = []
    if lines := starter.missing_attributes(folder, wanted):
        advice.append("\n  ".join([f"Add to your {starter.ATTRIBUTES}:", *lines]))
    if workflow in written and not url:
        advice.append(
            "The workflow fails until it knows where to install gpugen from. Set the repository variable\n"
            f"GPUGEN_URL to gpugen's git URL, or write the URL in {workflow}."
        )
    elif workflow not in written and url:
        advice.append(f"--install-from was not used. Set GPUGEN_URL in {workflow}.")
    if written and workflow not in written and starter.repository_of(folder) != folder:
        advice.append(f"Check that {workflow} runs in this folder too: `working-directory` says where.")
    if folder / starter.INVENTORY in written:
        there = "" if folder == Path() else f"cd {shlex.quote(str(folder))}, "
        advice.append(f"Next: {there}describe your nodes in {starter.INVENTORY}, run `gpugen render`, and commit.")
    for paragraph in advice:
        output.tell(f"\n{paragraph}")


@click.command("import", short_help="Print the inventory of a running cluster.")
@click.argument("files", nargs=-1, metavar="[FILE]...", type=common.DUMP)
@common.cluster_options
def import_command(files: tuple[Path, ...], context: str | None, kubeconfig: Path | None) -> None:
    """Print the inventory of a running cluster. Comments and stderr list what could not be determined.

    FILE is the output of `oc get ... -o json` or `-o yaml`, and `-` is stdin. Give the Nodes and, for an exact
    result, the ClusterPolicy or DeviceConfig with the ConfigMaps that it names. Without a FILE, the cluster is read
    through kubectl or oc, and nothing on it is changed.

    \b
    Examples:
      gpugen import > inventories/prod.yaml
      gpugen import --context lab > inventories/lab.yaml
      gpugen import nodes.json operators.yaml
      oc get nodes -o json | gpugen import -
    """
    from .. import importing
    from ..observe.cluster import observe, of_products
    from ..products import PRODUCTS

    if files and (context or kubeconfig):
        raise click.UsageError("give dumps or a cluster, not both")
    source = common.open_source(files, context, kubeconfig)
    seen = observe(source, None, pods=False, search=of_products(PRODUCTS))
    imported = importing.inventory_of(seen)
    output.document(imported.inventory)
    for note in imported.notes:
        output.tell(note, "note")
    output.tell(f"Imported {count(imported.nodes, 'node')} into {count(imported.pools, 'pool')}.")


@click.command("check", short_help="Report every mistake in the inventories.")
@common.paths_argument
@common.format_option("text", "json", "github")
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
def check_command(paths: tuple[Path, ...], format_: str, strict: bool) -> None:
    """Report every mistake in the inventories, with its file, line and fix.

    PATH is an inventory or a folder of them (default: inventories).

    \b
    Examples:
      gpugen check
      gpugen check inventories/prod.yaml --strict
      gpugen check --format github
    """
    from ..inventory import repository
    from ..products import PRODUCTS
    from ..render import fleet
    from ..views import findings

    loaded = fleet.load(() if repository.is_empty_fleet(paths) else paths, PRODUCTS)
    output.styled(findings.FORMATS[format_](loaded.findings))
    checked = count(len(loaded.clusters) + len(loaded.broken), "cluster")
    output.tell(f"Checked {checked}. {findings.summary(loaded.findings)}")
    if loaded.broken or (strict and loaded.findings):
        raise click.exceptions.Exit(1)


@click.command("render", short_help="Check the inventories, then write their overlays.")
@common.paths_argument
@common.overlays_option
@click.option("--check", is_flag=True, help="Write nothing; print a diff and exit 1 if the overlays are stale.")
@common.templates_option
def render_command(paths: tuple[Path, ...], overlays: Path, check: bool, templates: Path | None) -> None:
    """Check the inventories, then write their overlays. On any error, nothing is written.

    PATH is an inventory or a folder of them (default: inventories). A folder stands for the whole fleet, so the
    overlay of a cluster that is no longer in it is removed, unless its inventory is elsewhere in the repository.
    Files that gpugen did not write are left alone.

    \b
    Examples:
      gpugen render
      gpugen render inventories/prod.yaml
      gpugen render --check
    """
    from ..render.folder import Folder
    from ..render.overlays import argocd_cautions

    folder = Folder(overlays)
    folder.refuse_downgrade()  # first, because an inventory for a newer gpugen may have keys that this one rejects
    clusters = () if _is_emptied(paths, folder) else common.checked_clusters(paths, "Nothing was written.")
    for caution in argocd_cautions(clusters, overlays):
        output.tell(caution, "note")
    waiting = functools.partial(output.tell, f"Waiting for another render of {overlays}.")
    with contextlib.nullcontext() if check and not overlays.exists() else folder.locked(waiting):
        _render(clusters, paths, folder, check, templates)


def _is_emptied(paths: Sequence[Path], folder: Folder) -> bool:
    """Return whether the fleet's last inventory has been removed. Git removes its folder with it."""
    from ..inventory import repository

    def is_empty(path: Path) -> bool:
        return not repository.in_folder(path) if path.is_dir() else path == folder.path.parent / "inventories"

    if not all(map(is_empty, paths)):
        return False
    names = folder.names()
    return not repository.inventories_named(names, paths, folder.path) if names else repository.is_empty_fleet(paths)


def _render(
    clusters: Sequence[Cluster], paths: Sequence[Path], folder: Folder, check: bool, templates: Path | None
) -> None:
    from ..render.folder import ARGOCD, BASE

    if not check:
        folder.recover()
    overlays = folder.path
    others = set(folder.names()) - {BASE, ARGOCD} - {cluster.name for cluster in clusters}
    staying = _staying(others, paths, overlays)
    changes = _changes(clusters, staying, folder, templates)
    changed = sorted({change.overlay for change in changes})
    if not changes:
        output.tell(f"{overlays} is up to date for {count(len(clusters), 'cluster')}.")
        return
    if check:
        output.result("".join(change.diff(overlays.as_posix()) for change in changes))
        raise GpugenError(f"{overlays} is stale for {listing(changed)}. Run `gpugen render` and commit the result.")
    if BASE in changed and staying:
        raise GpugenError(
            f"this would change {overlays / BASE}, which the other clusters share. Render the whole folder, "
            "or all the fleet's folders in one command."
        )
    folder.write(changes)
    output.tell(f"Rendered {count(len(clusters), 'cluster')}; changed in {overlays}: {listing(changed)}.")
    if removed := sorted(others - staying):
        output.tell(
            f"Removed {listing(removed)}, as no inventory in {listing(map(str, paths), 'or')} has that name. That "
            "undoes nothing on a cluster: gpugen's edits stay, unless its last sync had `pools: {}` and no other "
            "sections."
        )


def _staying(others: set[str], paths: Sequence[Path], overlays: Path) -> set[str]:
    """Return those of the other clusters whose overlays stay. A folder among the paths stands for the whole fleet."""
    from ..inventory.repository import inventories_named

    folders = [path for path in paths if not path.is_file()]
    if not (folders and others):
        return others
    elsewhere = inventories_named(others, folders, overlays)
    if elsewhere:
        files = listing(sorted(map(os.path.relpath, elsewhere.values())), most=4)
        output.tell(f"Left alone what was rendered from {files}.")
    return set(elsewhere)


def _changes(clusters: Sequence[Cluster], staying: set[str], folder: Folder, templates: Path | None) -> list[Change]:
    """Return what it takes for the folder to hold the overlays of these clusters, and of those that stay."""
    from ..products import PRODUCTS
    from ..render import overlays
    from ..render.folder import ARGOCD, BASE

    kept = {path: text for path, text in folder.read(ARGOCD).items() if Path(path).stem in staying}
    wanted = overlays.render(clusters, PRODUCTS, templates, kept) if clusters else {}
    for cluster in clusters:
        _refuse_dropped_configs(cluster, folder)
    untouched = set(staying)
    if staying and clusters:
        untouched.add(BASE)  # the others may have an agent where these lack one
    return folder.changes({name: {} for name in folder.names() if name not in untouched} | wanted)


def _refuse_dropped_configs(cluster: Cluster, folder: Folder) -> None:
    """Raise GpugenError if the new overlay lacks a config of the present one, and no agent would keep that."""
    if cluster.has_agent and (folder.path / cluster.name / "agent.json").exists():
        return
    present = folder.read(cluster.name)
    if not present:
        return
    from ..render import configs

    if reason := next(configs.dropped(present, cluster), None):
        escape = f"If none does, delete {folder.path / cluster.name} and render again"
        raise GpugenError(f"{cluster.path}: {reason.message.removesuffix('.')}. {escape}. Nothing was written.")


@click.command("build", short_help="Print the objects of a cluster's overlay.")
@click.argument("cluster")
@common.overlays_option
def build_command(cluster: str, overlays: Path) -> None:
    """Print the objects of a cluster's rendered overlay. Needs kustomize, kubectl or oc.

    \b
    Examples:
      gpugen build prod
      gpugen build argocd | oc apply -f -
    """
    from ..render.overlays import build

    rendered = sorted(path.parent.name for path in overlays.glob("*/kustomization.yaml"))
    if cluster not in rendered:
        cure = suggest(cluster, rendered) if rendered else "run `gpugen render` first"
        if cluster == "argocd":
            cure = "set argocd.repoURL in an inventory, and run `gpugen render`"
        raise Missing(f"{overlays} has no overlay {cluster}; {cure}")
    output.document(build(overlays / cluster).decode())


@click.command("explain", short_help="Say why a rule exists and how to fix its findings.")
@click.argument("name", metavar="[RULE]", required=False)
def explain_command(name: str | None) -> None:
    """Say why a rule exists and how to fix its findings. Without RULE, list the rules.

    \b
    Examples:
      gpugen explain
      gpugen explain mig-strategy
    """
    from ..products import PRODUCTS

    known = PRODUCTS.rules
    if name is None:
        width = max(map(len, known))
        for rule in known.values():
            output.result(f"{rule.name:{width}}  {rule.severity:7} {'*' if rule.waivable else ' '} {rule.summary}\n")
        output.result("\n* can be waived under `allow`\n")
        return
    if name.lower() not in known:
        raise Missing(f"there is no rule {name}; {suggest(name, known, '`gpugen explain` lists them')}")
    rule = known[name.lower()]
    output.styled(f"{click.style(rule.name, bold=True)} ({rule.severity} from `gpugen {rule.command}`)\n\n")
    for paragraph in (rule.summary, f"Why: {rule.why}", f"Fix: {rule.cure}"):
        output.result(click.wrap_text(paragraph, 100) + "\n\n")
    waiver = f"To waive it:\n  allow:\n    - {{rule: {rule.name}, reason: ...}}\n"
    output.result(waiver if rule.waivable else "It cannot be waived.\n")


@click.command("schema", short_help="Print the inventory's JSON Schema, for editors.")
def schema_command() -> None:
    """Print the inventory's JSON Schema, with which editors complete and describe keys.

    \b
    Example:
      gpugen schema > gpugen.schema.json
    """
    from ..inventory import schema
    from ..products import PRODUCTS

    output.result(json.dumps(schema.for_editors(PRODUCTS), indent=2) + "\n")
