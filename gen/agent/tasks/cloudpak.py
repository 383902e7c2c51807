"""Uploads runtime definitions to Cloud Pak for Data (4.7 and later). None is deleted, as environments refer to them."""

import http.client
import json
import logging
import ssl
import time
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote, urlsplit

from ...core.desired import Desired
from ...core.kube.documents import Json, holds
from ...core.kube.reasons import Reason, Refused
from ..runner import Runner
from . import definitions

_DEFINITIONS = "/v2/runtime_definitions"
_TIMEOUT = 20
_PAUSES = (0.5, 1, 2)
log = logging.getLogger(__name__)


class UploadFailed(Refused):
    def __init__(self, problem: str, cure: str = "") -> None:
        super().__init__("UploadFailed", problem, cure)


class CloudPak:
    def __init__(self, url: str, secret: str, credentials: Path | None) -> None:
        """Log in with the mounted Secret."""
        self._url = url
        if not (credentials and (credentials / "username").is_file() and (credentials / "apiKey").is_file()):
            raise UploadFailed(
                f"the Secret {secret} is missing from the agent's namespace, or lacks username or apiKey",
                "create it",
            )
        self._context = ssl.create_default_context()
        self._context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # self-signed routes often lack extensions
        if (credentials / "ca.crt").is_file():
            try:
                self._context.load_verify_locations(credentials / "ca.crt")
            except ssl.SSLError:
                raise UploadFailed(f"ca.crt in the Secret {secret} is not a PEM certificate.") from None
        self._headers = {"Content-Type": "application/json", "Accept": "application/json"}
        username, key = ((credentials / name).read_text().strip() for name in ("username", "apiKey"))
        token = self._request("POST", "/icp4d-api/v1/authorize", {"username": username, "api_key": key}).get("token")
        if not (isinstance(token, str) and token.isascii() and token.isprintable()):
            raise UploadFailed(f"{url} gave no token", "check that cloudPak.url is the route `cpd`")
        self._headers["Authorization"] = f"Bearer {token}"

    def guids(self) -> dict[str, str]:
        """Return the guid of each runtime definition, by its name."""
        listed = self._request("GET", _DEFINITIONS)["resources"]
        return {item["entity"]["name"]: item["metadata"]["guid"] for item in listed}

    def read(self, guid: str) -> Json:
        reply = self._request("GET", f"{_DEFINITIONS}/{quote(guid, safe='')}?include=launch_configuration")
        return dict(reply["entity"])

    def create(self, entity: Json) -> str:
        return str(self._request("POST", _DEFINITIONS, entity, repeatable=False)["metadata"]["guid"])

    def update(self, guid: str, entity: Json) -> None:
        self._request("PUT", f"{_DEFINITIONS}/{quote(guid, safe='')}", entity)

    def _request(self, method: str, path: str, body: Json | None = None, *, repeatable: bool = True) -> Json:
        request = f"{method} {self._url}{path.partition('?')[0]}"
        for pause in (*(_PAUSES if repeatable else ()), None):
            try:
                status, content = self._send(method, path, body)
            except ssl.SSLCertVerificationError as error:
                raise UploadFailed(f"{request}: {error.verify_message}", "put its CA in the Secret as ca.crt") from None
            except (OSError, http.client.HTTPException) as error:
                problem = f"no answer ({type(error).__name__})"
            else:
                if status < 300:
                    return _reply(request, content)
                problem = f"status {status}{_advice(status, path)}"
                if status not in (409, 429) and status < 500:
                    break
            if pause:
                time.sleep(pause)
        raise UploadFailed(f"{request}: {problem}")

    def _send(self, method: str, path: str, body: Json | None) -> tuple[int, bytes]:
        connection = http.client.HTTPSConnection(urlsplit(self._url).netloc, timeout=_TIMEOUT, context=self._context)
        try:
            connection.request(method, path, json.dumps(body).encode() if body else None, self._headers)
            response = connection.getresponse()
            return response.status, response.read()
        finally:
            connection.close()


def _reply(request: str, content: bytes) -> Json:
    try:
        return dict(json.loads(content or "{}"))
    except (ValueError, TypeError):
        raise UploadFailed(f"{request}: the reply is not JSON", "check that cloudPak.url is the route `cpd`") from None


def _advice(status: int, path: str) -> str:
    if 300 <= status < 400:
        return ", a redirect, which credentials do not follow. Set cloudPak.url to the final address."
    if status in (401, 403) or (status == 400 and "authorize" in path):
        return ". Check username and apiKey in the Secret; the user must be an administrator."
    return ". The API needs Cloud Pak for Data 4.7 or later." if status == 404 else ""


def upload(desired: Desired, runner: Runner, credentials: Path | None) -> Iterator[Reason]:
    """Upload each runtime, and yield a problem for each that fails."""
    settings = desired.documents.get("cloudpak.json")
    if not settings:
        return
    try:
        server = CloudPak(settings["url"], settings["credentialsSecret"], credentials)
        guids = server.guids()
        for name in settings["runtimes"]:
            try:
                _upload(name, desired.documents[f"runtimes.{name}.json"], settings, server, guids, runner)
            except UploadFailed as refusal:
                yield refusal.reason.prefixed(f"runtime {name}: ")
    except UploadFailed as refusal:
        yield refusal.reason.prefixed("runtimes: ")
    except (KeyError, TypeError, AttributeError):
        message = f"runtimes: {settings['url']} does not answer as the API of Cloud Pak for Data 4.7 and later does."
        yield Reason("UploadFailed", message)


def _download_base(base: str, server: CloudPak, guids: dict[str, str]) -> Json:
    if base not in guids:
        raise UploadFailed(f"there is no base definition {base}. These exist: {', '.join(sorted(guids)) or 'none'}.")
    downloaded = server.read(guids[base])
    if "launch_configuration" not in downloaded:
        raise UploadFailed(f"{base} came without its launch_configuration, which only an administrator may read.")
    return downloaded


def _upload(name: str, rendered: Json, settings: Json, server: CloudPak, guids: dict[str, str], runner: Runner) -> None:
    runtime, placement = settings["runtimes"][name], settings["placement"]
    if runtime["base"]:
        base = _download_base(runtime["base"], server, guids)
        entity = definitions.derive(base, name, runtime["displayName"], rendered, placement)
    else:
        entity = dict(rendered.get("entity", rendered))
    entity.pop("built_in", None)  # only the server sets this

    present = server.read(guids[name]) if name in guids else None
    if present and present.get("built_in"):
        raise UploadFailed("a built-in definition has this name, and is never overwritten", "rename the runtime")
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
            f"{' and '.join(lost)} did not survive the upload in {placement}, so its pods may run on any GPU node",
            "try the other cloudPak.placement before anyone uses it",
        )
    log.info("runtime %s: %s", name, "updated" if present else "created")
