"""The runtime definitions API of Cloud Pak for Data 4.7 and later, as IBM's clients use it."""

import copy
import json
import secrets
import tempfile
import uuid
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from .https import LOOPBACK, Certificates, Server
from .objects import manifest

AUTHORIZE = "/icp4d-api/v1/authorize"
DEFINITIONS = "/v2/runtime_definitions"
REQUIRED = ("name", "display_name", "launch_configuration", "software_configuration")
LAUNCH_KEYS = ("image", "env", "volumes", "software_specification_name")
ENTITY_KEYS = (*REQUIRED, "description", "author", "runtime_type", "tested", "is_service", "built_in", "features")


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    query: dict
    headers: dict
    body: dict | None


class CloudPak:
    """A context manager. The options are attributes too, so a test can change them between runs.

    It lets a client overwrite a built-in definition or repeat a name: the real answer to either is unknown,
    so the client must avoid both by itself.
    """

    username = "cpadmin"

    def __init__(self, *, drop_unknown_keys=False, redirect_to=None, failures=0, refuse_credentials=False):
        self.drop_unknown_keys = drop_unknown_keys
        self.redirect_to = redirect_to  # a base URL, such as that of a second CloudPak
        self.failures = failures  # how many of the next requests get 503
        self.refuse_credentials = refuse_credentials
        self.api_key, self.token = f"key-{secrets.token_hex(12)}", f"token-{secrets.token_hex(12)}"
        self.requests = []
        self.definitions = {}
        for name in ("jupyter-231n-py", "jupyter-231l-py", "jupyter-231n-pygpu"):
            self.add(name, built_in=True)

    def __enter__(self):
        with tempfile.TemporaryDirectory() as folder:
            certificates = Certificates(Path(folder))
            self.ca = certificates.ca.read_text()
            self._server = Server(certificates, self._answer)
        self.url = f"https://{LOOPBACK}:{self._server.port}"
        return self

    def __exit__(self, *exception):
        self._server.close()

    @property
    def writes(self):
        return [request for request in self.requests if request.method != "GET" and request.path != AUTHORIZE]

    def secret(self, name="cpd-admin", namespace="gpugen", *, ca=True):
        """The Secret that an administrator would create for the agent."""
        data = {"username": self.username, "apiKey": self.api_key} | ({"ca.crt": self.ca} if ca else {})
        return manifest("Secret", name, namespace, stringData=data)

    def add(self, name, *, built_in=False, **fields):
        launch = {
            "image": f"registry.example.com/cpd/{name}@sha256:{'5' * 64}",
            "env": [{"name": "RUNTIME_NAME", "value": name}],
            "volumes": [{"volume": "project", "mountPath": "/project_data", "subPath": "projects/$project_id"}],
        }
        entity = {"name": name, "display_name": name, "description": f"The {name} runtime", "author": "IBM"}
        entity |= {"tested": True, "is_service": True, "built_in": built_in, "features": ["environment", "python"]}
        entity |= {"runtime_type": name, "software_configuration": {}, "launch_configuration": launch}
        return self._store(str(uuid.uuid4()), entity | fields)

    def definition(self, name):
        """The one definition of that name, as `{metadata, entity}`, or None."""
        found = [definition for definition in self.definitions.values() if definition["entity"]["name"] == name]
        assert len(found) <= 1, f"{name} was created {len(found)} times"
        return found[0] if found else None

    def _store(self, guid, entity):
        self.definitions[guid] = {
            "metadata": {"guid": guid, "created_at": "2024-01-15T09:00:00.000Z"},
            "entity": entity,
        }
        return self.definitions[guid]

    def _answer(self, exchange):
        url, body = urlsplit(exchange.path), json.loads(exchange.body or "null")
        request = Request(exchange.command, url.path, parse_qs(url.query), dict(exchange.headers), body)
        self.requests.append(request)
        if self.failures:
            self.failures -= 1
            exchange.reply(503, b"<html>Application is not available</html>", {"Content-Type": "text/html"})
        elif self.redirect_to:
            exchange.reply(302, headers={"Location": self.redirect_to + exchange.path})
        elif (request.method, request.path) == ("POST", AUTHORIZE):
            valid = body == {"username": self.username, "api_key": self.api_key} and not self.refuse_credentials
            exchange.reply(*((200, {"token": self.token}) if valid else _error(401, "bad credentials")))
        elif exchange.headers.get("Authorization") != f"Bearer {self.token}":
            exchange.reply(*_error(401, "no valid token"))
        else:
            exchange.reply(*self._route(request))

    def _route(self, request):
        guid = request.path.removeprefix(f"{DEFINITIONS}/")
        target = "all" if request.path == DEFINITIONS else "one" if guid in self.definitions else None
        match request.method, target:
            case "GET", "all":
                return 200, {"resources": [_shown(definition, request) for definition in self.definitions.values()]}
            case "GET", "one":
                return 200, _shown(self.definitions[guid], request)
            case "POST", "all":
                return self._accept(201, str(uuid.uuid4()), request.body)
            case "PUT", "one":
                return self._accept(200, guid, request.body)
            case "DELETE", "one":
                del self.definitions[guid]
                return 204, b""
        return _error(404, "not found")

    def _accept(self, status, guid, entity):
        if missing := [key for key in REQUIRED if key not in (entity or {})]:
            return _error(400, f"missing {', '.join(missing)}")
        entity = copy.deepcopy(entity) | {"built_in": False}
        if self.drop_unknown_keys:
            entity = _only(entity, ENTITY_KEYS)
            entity["launch_configuration"] = _only(entity["launch_configuration"], LAUNCH_KEYS)
        return status, self._store(guid, entity)


def _shown(definition, request):
    if request.query.get("include") == ["launch_configuration"]:
        return definition
    entity = definition["entity"]
    return {**definition, "entity": _only(entity, entity.keys() - {"launch_configuration"})}


def _only(mapping, keys):
    return {key: value for key, value in mapping.items() if key in keys}


def _error(status, message):
    return status, {"errors": [{"message": message}]}
