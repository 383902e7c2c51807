"""Uploads the plan's runtime definitions. None is ever deleted, as users' environments refer to them."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .cloudpak import CloudPak
from .documents import Json
from .plan import Plan
from .runner import Runner
from .stops import Refused
from .tasks import definitions

log = logging.getLogger(__name__)


def upload(plan: Plan, runner: Runner, credentials: Path | None) -> Iterator[str]:
    """Yields a problem for each runtime that could not be uploaded."""
    if not (settings := plan.cloud_pak):
        return
    try:
        server = CloudPak(settings["url"], settings["credentialsSecret"], credentials)
        guids = server.guids()
        for name in settings["runtimes"]:
            try:
                _upload(name, plan.runtimes[name], settings, server, guids, runner)
            except Refused as refusal:
                yield f"runtime {name}: {refusal}"
    except Refused as refusal:
        yield f"runtimes: {refusal}"
    except (KeyError, TypeError, AttributeError):
        yield f"runtimes: {settings['url']} does not answer as the API of Cloud Pak for Data 4.7 and later does."


def _upload(name: str, rendered: Json, settings: Json, server: CloudPak, guids: dict[str, str], runner: Runner) -> None:
    base, placement = settings["runtimes"][name]["base"], settings["placement"]
    if not base:
        entity = dict(rendered.get("entity", rendered))
    elif base not in guids:
        raise Refused(f"there is no base definition {base}. These exist: {', '.join(sorted(guids)) or 'none'}.")
    elif "launch_configuration" not in (downloaded := server.read(guids[base])):
        raise Refused(f"{base} came without its launch_configuration, which only an administrator may read.")
    else:
        entity = definitions.derive(downloaded, name, settings["runtimes"][name]["displayName"], rendered, placement)
    entity.pop("built_in", None)  # the server's to say

    present = server.read(guids[name]) if name in guids else None
    if present and present.get("built_in"):
        raise Refused("a built-in definition has this name, and is never overwritten. Rename the runtime.")
    if present and _holds(present, entity):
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
    if lost := [key for key in ("nodeAffinity", "tolerations") if not _holds(stored.get(key), sent[key])]:
        raise Refused(
            f"{' and '.join(lost)} did not survive the upload in {placement}, so its pods may run on any GPU node. "
            "Try the other cloudPak.placement before anyone uses it."
        )
    log.info("runtime %s: %s", name, "updated" if present else "created")


def _holds(stored: Any, sent: Any) -> bool:
    """Whether all that was sent is there. A server may add keys of its own, and drop what is empty."""
    if isinstance(sent, dict):
        return isinstance(stored or {}, dict) and all(
            _holds((stored or {}).get(key), item) for key, item in sent.items()
        )
    if isinstance(sent, list):
        return (
            isinstance(stored or [], list) and len(stored or []) == len(sent) and all(map(_holds, stored or [], sent))
        )
    return bool(stored == sent)
