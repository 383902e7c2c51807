"""Plays one Argo CD Application: waves, health, pruning, self-heal, and the hooks of earlier releases.

The rules are those of Argo CD 3.3 (gitops-engine/pkg/sync/sync_context.go, controller/appcontroller.go). No controller
here changes an object's health or lifts a finalizer, so a sync that would have to wait for one raises `SyncStuck`.
"""

from typing import NamedTuple

from . import tools
from .api import NAMESPACED, ApiError, path_of
from .jobs import LocalPod, Outcome
from .objects import dig, identity, load_all, name_of

MANAGER = "argocd-controller"
AGENT = ("Deployment", "gpugen-agent")
PHASES = ("PreSync", "Sync", "PostSync")
EXCLUDED = ("Lease",)  # Argo CD has this built in, and only warns
KIND_ORDER = (
    *("Namespace", "NetworkPolicy", "PodDisruptionBudget", "ServiceAccount", "Secret", "ConfigMap"),
    *("ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding", "Service", "DaemonSet", "Pod", "Deployment"),
    *("Job", "CronJob"),
)


class SyncFailed(Exception):
    """For a cause other than a hook or a refused manifest."""


class SyncStuck(Exception):
    """The real one would wait without end, and start no later sync."""


class Task(NamedTuple):
    position: tuple[int, int]
    """Phase and wave."""
    obj: dict
    """The manifest, or the live object of a prune."""
    is_prune: bool = False


def build(overlay):
    return load_all(tools.run("kustomize", "build", overlay))


def health(obj):
    status = obj.get("status", {})
    if obj["kind"] == "Deployment":  # No controller writes its status, so one without any counts as rolled out.
        reasons = {condition.get("reason") for condition in status.get("conditions", [])}
        if "ProgressDeadlineExceeded" in reasons:
            return "Degraded"
        if "ReplicaSetUpdated" in reasons:
            return "Progressing"
    return "Healthy"


class ArgoCD:
    """A source is an overlay's folder or a list of manifests. A manifest that is refused raises `ApiError`."""

    def __init__(self, cluster, namespace="gpugen"):
        self.cluster, self.api, self.namespace = cluster, cluster.api, namespace
        self.manifests = []
        self.pruned = []
        self.warnings = []
        self._applied = {}
        self._has_failed = False

    def sync(self, source, *args, **options):
        """Sync as a person would ask for, and then make one run of the agent, which gets the further arguments.

        In an earlier release's overlay, that run is a hook, and the sync ends if it fails.
        """
        self._load(source)
        self._has_failed = True
        self._dry_run()
        hooks, done = [], set()
        while pending := [task for task in self._tasks() if identity(task.obj) not in done]:
            position = min(task.position for task in pending)
            wave = [task for task in pending if task.position == position]
            done |= {identity(task.obj) for task in wave}
            for task in wave:
                if task.is_prune and not _has_option(task.obj, "Prune=false"):
                    self.api.delete(*identity(task.obj))
                    self.pruned.append(identity(task.obj))
            jobs = self._apply([task.obj for task in wave if not task.is_prune])
            for job in jobs:
                hooks.append(self._create_hook(job).run(*args, **options))
                if hooks[-1].code:
                    return _combined(hooks)
            if jobs or len(wave) < len(pending):
                self._await(wave)
        self._has_failed = False
        has_agent = any(identity(obj)[:2] == AGENT for obj in self.manifests)
        return self.agent().run(*args, **options) if has_agent else _combined(hooks)

    def auto_sync(self, source, *args, **options):
        """Take a new commit. Return None if it starts no sync."""
        self._load(source)
        return self.sync(self.manifests, *args, **options) if self.out_of_sync() else None

    def self_heal(self):
        """Apply what differs, with no hook. Return the objects; after a failed sync there are none."""
        drifted = [] if self._has_failed else self._drifted()
        self._apply(drifted)
        return list(map(identity, drifted))

    def out_of_sync(self):
        """The objects that differ, are missing, or are extra and not ignored. Hooks never count."""
        extra = [obj for obj in self._extra() if not _has_option(obj, "IgnoreExtraneous", "compare-options")]
        return list(map(identity, self._drifted() + extra))

    def delete(self):
        """Delete the Application with its resources, which takes Argo CD's finalizer."""
        for key in self._applied:
            if (live := self.api.find(*key)) and not _has_option(live, "Delete=false"):
                self.api.delete(*key)

    def apply(self, source):
        """Apply every wave, with no hook, no pruning and no wait."""
        self._load(source)
        self._apply(self.manifests)

    def start(self, source, *args, **options):
        """Apply every wave and start one run of the agent, for a test that acts while it runs. Nothing is pruned."""
        self.apply(source)
        return self.agent().start(*args, **options)

    def agent(self):
        """A pod of the latest source's agent, with its mounts as they are now. In earlier releases it is a hook."""
        if job := next(filter(_hook_phase, self.manifests), None):
            return self._create_hook(job)
        (deployment,) = (obj for obj in self.manifests if identity(obj)[:2] == AGENT)
        return LocalPod(self.cluster, self.api.get(*identity(deployment)))

    def _load(self, source):
        manifests = [self._placed(obj) for obj in (source if isinstance(source, list) else build(source))]
        self.warnings = [f"{obj['kind']} {name_of(obj)} is excluded" for obj in manifests if obj["kind"] in EXCLUDED]
        self.manifests = sorted((obj for obj in manifests if obj["kind"] not in EXCLUDED), key=_order)

    def _placed(self, obj):
        if obj["kind"] not in NAMESPACED:
            return obj
        return {**obj, "metadata": {"namespace": self.namespace, **obj["metadata"]}}

    def _dry_run(self):
        """It runs on the client, so it finds a missing CRD, but no missing right and no webhook's refusal."""
        checked = [obj for obj in self.manifests if not _has_option(obj, "SkipDryRunOnMissingResource=true")]
        for kind in {obj["kind"] for obj in checked}:
            try:
                self.api.request("GET", path_of(kind), limit=1)
            except ApiError as error:
                raise SyncFailed(f"the dry run found no kind {kind}") from error

    def _extra(self):
        """The live objects that have left the source."""
        gone = self._applied.keys() - set(map(identity, self.manifests))
        return sorted(filter(None, (self.api.find(*key) for key in gone)), key=_order)

    def _drifted(self):
        return [
            obj
            for obj in self.manifests
            if not _hook_phase(obj)
            and (obj != self._applied.get(identity(obj)) or not _holds(self.api.find(*identity(obj)), obj))
        ]

    def _tasks(self):
        """Prunes go in mirrored waves, which objects that will be kept help to decide. Options are the live ones."""
        extra = self._extra()
        waves = sorted(set(map(_position, extra)))
        mirrored = dict(zip(waves, reversed(waves), strict=True))
        phase = PHASES.index("Sync")
        last = max([0, *(wave for each, wave in map(_position, self.manifests + extra) if each == phase)])
        prunes = [
            Task((phase, last + 1) if _has_option(obj, "PruneLast=true") else mirrored[_position(obj)], obj, True)
            for obj in extra
        ]
        return prunes + [Task(_position(obj), obj) for obj in self.manifests]

    def _await(self, wave):
        for task in wave:
            key = identity(task.obj)
            if task.is_prune:
                if dig(self.api.find(*key), "metadata", "deletionTimestamp"):
                    raise SyncStuck(f"waiting for the deletion of {key}")
            elif key[0] == "Deployment" and (found := health(self.api.get(*key))) != "Healthy":
                raise (SyncFailed if found == "Degraded" else SyncStuck)(f"{key} is {found}")

    def _apply(self, manifests):
        """Apply the ordinary objects and return the hooks. One that is refused does not stop the others."""
        errors = []
        for obj in manifests:
            if not _hook_phase(obj):
                try:
                    self._write(obj)
                    self._applied[identity(obj)] = obj
                except ApiError as error:
                    errors.append(error)
        self.cluster.plane.await_policies()
        if errors:
            raise errors[0]
        return list(filter(_hook_phase, manifests))

    def _write(self, obj):
        if not _has_option(obj, "Replace=true"):
            self.api.apply(obj, MANAGER)
        elif self.api.find(*identity(obj)):
            self.api.request("PUT", path_of(*identity(obj)), obj, fieldManager=MANAGER)
        else:
            self.api.create(obj)

    def _create_hook(self, job):
        if self.api.find(*identity(job)):
            self.api.delete(*identity(job))
        return LocalPod(self.cluster, self.api.apply(job, MANAGER))


def _annotation(obj, name, default=None):
    return dig(obj, "metadata", "annotations", f"argocd.argoproj.io/{name}", default=default)


def _has_option(obj, option, annotation="sync-options"):
    return option in _annotation(obj, annotation, "").replace(" ", "").split(",")


def _hook_phase(obj):
    return _annotation(obj, "hook")


def _position(obj):
    return PHASES.index(_hook_phase(obj) or "Sync"), int(_annotation(obj, "sync-wave", 0))


def _order(obj):
    kind = KIND_ORDER.index(obj["kind"]) if obj["kind"] in KIND_ORDER else len(KIND_ORDER)
    return _position(obj), kind, name_of(obj)


def _holds(live, wanted):
    """Whether the live value has all that is wanted. The server adds defaults and drops what is empty.

    A quantity is compared as text, as Argo CD does for a kind whose types it does not know.
    """
    if isinstance(wanted, dict):
        return all(_holds((live or {}).get(key), value) for key, value in wanted.items())
    if isinstance(wanted, list):
        return len(live or []) == len(wanted) and all(map(_holds, live or [], wanted))
    return live == wanted or (live is None and not wanted)


def _combined(hooks):
    requests = [request for hook in hooks for request in hook.requests]
    return Outcome(hooks[-1].code if hooks else 0, "".join(hook.log for hook in hooks), requests)
