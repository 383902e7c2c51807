"""The memory cluster as the agent's API client meets it: a transport for any kind of object, and a clock."""

import functools
import json
import re
from typing import NamedTuple
from urllib.parse import parse_qsl

from gen.agent.api import ApiError, Clock
from gen.core.kube.documents import merge_patch

from ..harness.objects import dig, name_of
from .cluster import START, Denied, merged

_PATH = re.compile(r"/(?:api|apis/[^/]+)/[^/]+(?:/namespaces/([^/]+)(?=/))?/([^/]+)(?:/([^/]+))?(?:/([^/]+))?")
_PARAMETERS = {"continue", "dryRun", "fieldManager", "fieldSelector", "fieldValidation", "labelSelector", "limit"}
_CREATED = {"leases": "Lease", "configmaps": "ConfigMap"}
"""The kinds of the resources that may be posted without naming their kind."""


class MemoryClock(Clock):
    def __init__(self, cluster):
        self._cluster = cluster

    def now(self):
        return self._cluster.now

    def monotonic(self):
        return (self._cluster.now - START).total_seconds()

    def sleep(self, seconds):
        self._cluster.advance(seconds)


class Request(NamedTuple):
    method: str
    namespace: str | None
    resource: str
    name: str | None
    subresource: str | None
    query: dict[str, str]

    def error(self, status, message):
        return ApiError(f"{self.method} {self.resource}/{self.name or ''}", status, message)


class MemoryTransport:
    """Lists come in one page. Replies are the stored objects themselves, which the agent must not edit."""

    connections = 1  # so that writes come in the same order every time

    def __init__(self, cluster):
        self._cluster = cluster
        self.events = []  # (node, reason)
        self.evicted = []  # the names of pods
        self.before_request = lambda request: None
        """For a test to change the cluster between two requests, or to raise an ApiError."""

    def send(self, method, path, body, accept):
        request = _parsed(method, path)
        self.before_request(request)
        if request.resource in self._cluster.forbidden:
            raise request.error(403, f"{request.resource} is forbidden")
        body = body and json.loads(json.dumps(body))
        match method, request.subresource:
            case "GET", None:
                return self._get(request) if request.name else self._list(request)
            case "PATCH", None:
                return self._patch(request, body)
            case "POST", None:
                return self._create(request, body)
            case "POST", "eviction":
                return self._evict(request, body)
        raise NotImplementedError(f"{method} {path}")

    def _stored(self, request):
        """Return the objects of the request's resource, within its namespace if it has one."""
        cluster = self._cluster
        found = [obj for (kind, *_), obj in cluster.objects.items() if _resource_of(kind) == request.resource]
        match request.resource:
            case "nodes":
                found += cluster.nodes.values()
            case "pods":
                node = re.match(r"spec.nodeName=([^,]+)", request.query.get("fieldSelector", ""))
                by_node = [cluster.pods.get(node[1], {})] if node else cluster.pods.values()
                found += (pod for pods in by_node for pod in pods.values())
            case "resourceslices":
                found += cluster.slices
            case "resourceclaims":
                for (namespace, name), claim in cluster.claims.items():
                    found.append(merged(claim, {"metadata": {"name": name, "namespace": namespace}}))
        return [obj for obj in found if not request.namespace or obj["metadata"].get("namespace") == request.namespace]

    def _get(self, request):
        if request.resource == "nodes":
            found = self._cluster.nodes.get(request.name)
        else:
            found = next((obj for obj in self._stored(request) if name_of(obj) == request.name), None)
        if not found:
            raise request.error(404, "not found")
        return found

    def _list(self, request):
        items = self._stored(request)
        for key, is_equal, value in _terms(request.query.get("fieldSelector", "")):
            path = key.split(".")
            items = [obj for obj in items if ((dig(obj, *path) or "") == value) == is_equal]
        for key, is_equal, value in _terms(request.query.get("labelSelector", "")):
            items = [obj for obj in items if (dig(obj, "metadata", "labels", key) == value) == is_equal]
        return {"metadata": {}, "items": items}

    def _patch(self, request, patch):
        before = self._get(request)
        if dig(patch, "metadata", "resourceVersion") not in (None, before["metadata"]["resourceVersion"]):
            raise request.error(409, "the object has been modified")
        after = sent = merged(before, patch)
        try:
            for webhook in self._cluster.webhooks:
                after = webhook(before, after)
        except Denied as denial:
            raise request.error(400, f"admission webhook denied the request: {denial}") from None
        if "dryRun" in request.query:
            return after
        patch = patch if after is sent else merge_patch(before, after)
        manager = request.query["fieldManager"]
        return self._cluster.patch(before["kind"], request.name, patch, request.namespace, manager=manager)

    def _create(self, request, obj):
        if request.resource == "events":
            self.events.append((obj["involvedObject"]["name"], obj["reason"]))
            return obj
        kind = obj.get("kind") or _CREATED[request.resource]
        if self._cluster.find(kind, name_of(obj), request.namespace):
            raise request.error(409, "already exists")
        self._cluster.create(merged(obj, {"kind": kind, "metadata": {"namespace": request.namespace}}))
        return self._cluster.find(kind, name_of(obj), request.namespace)

    def _evict(self, request, eviction):
        node, is_trial = self._get(request)["spec"]["nodeName"], "dryRun" in request.query
        uid = eviction["deleteOptions"]["preconditions"]["uid"]
        if refusal := self._cluster.evict(node, request.name, uid, dry_run=is_trial):
            raise request.error(429, refusal)
        if not is_trial:
            self.evicted.append(request.name)
        return {}


@functools.cache
def _parsed(method, url):
    path, _, query = url.partition("?")
    parameters = dict(parse_qsl(query))
    assert parameters.keys() <= _PARAMETERS, f"not simulated: {url}"
    return Request(method, *_PATH.fullmatch(path).groups(), parameters)


@functools.cache
def _resource_of(kind):
    return re.sub("ys$", "ies", re.sub("ss$", "ses", kind.lower() + "s"))


def _terms(selector):
    """Yield the key of each `key=value` or `key!=value`, whether it asks for equality, and the value."""
    for term in filter(None, selector.split(",")):
        key, operator, value = re.fullmatch(r"([^!=]+)(!=|==?)(.*)", term).groups()
        yield key, operator != "!=", value
