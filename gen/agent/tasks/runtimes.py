"""Uploads the runtime definitions. None is ever deleted, as users' environments refer to them."""

import logging
from collections.abc import Iterator
from pathlib import Path

from ...core.desired import Desired
from ...core.documents import Json, holds
from ...core.reasons import Reason
from ..runner import Runner
from . import definitions
from .cloudpak import CloudPak, UploadFailed

log = logging.getLogger(__name__)


def upload(desired: Desired, runner: Runner, credentials: Path | None) -> Iterator[Reason]:
    """Upload each runtime, and yield a problem for each that fails."""
    if not (settings := desired.documents.get("cloudpak.json")):
        return
    try:
        server = CloudPak(settings["url"], settings["credentialsSecret"], credentials)
        guids = server.guids()
        for name in settings["runtimes"]:
            try:
                _upload(name, desired.documents[f"runtimes.{name}.json"], settings, server, guids, runner)
            except UploadFailed as refusal:
                yield Reason("UploadFailed", f"runtime {name}: {refusal}")
    except UploadFailed as refusal:
        yield Reason("UploadFailed", f"runtimes: {refusal}")
    except (KeyError, TypeError, AttributeError):
        message = f"runtimes: {settings['url']} does not answer as the API of Cloud Pak for Data 4.7 and later does."
        yield Reason("UploadFailed", message)


def _upload(name: str, rendered: Json, settings: Json, server: CloudPak, guids: dict[str, str], runner: Runner) -> None:
    base, placement = settings["runtimes"][name]["base"], settings["placement"]
    if not base:
        entity = dict(rendered.get("entity", rendered))
    elif base not in guids:
        raise UploadFailed(f"there is no base definition {base}. These exist: {', '.join(sorted(guids)) or 'none'}.")
    elif "launch_configuration" not in (downloaded := server.read(guids[base])):
        raise UploadFailed(f"{base} came without its launch_configuration, which only an administrator may read.")
    else:
        entity = definitions.derive(downloaded, name, settings["runtimes"][name]["displayName"], rendered, placement)
    entity.pop("built_in", None)  # only the server sets this

    present = server.read(guids[name]) if name in guids else None
    if present and present.get("built_in"):
        raise UploadFailed("a built-in definition has this name, and is never overwritten. Rename the runtime.")
    if present and holds(present, entity):
        return
    if runner.api.dry_run:
        log.info("runtime %s: would be %s", name, "updated" if present else "created")
        return
    runner.confirm(afresh=True)
    if present:
        server.update(guids[name], present | entity)
    else:
        guids[name] = server.create(entity)

    stored, sent = (definitions.pod_settings(found, placement) for found in (server.read(guids[name]), entity))
    if lost := [key for key in ("nodeAffinity", "tolerations") if not holds(stored.get(key), sent[key])]:
        raise UploadFailed(
            f"{' and '.join(lost)} did not survive the upload in {placement}, so its pods may run on any GPU node. "
            "Try the other cloudPak.placement before anyone uses it."
        )
    log.info("runtime %s: %s", name, "updated" if present else "created")
