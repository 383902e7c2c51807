"""Plays one Argo CD Application: waves, hooks and pruning."""

import math
from collections import defaultdict

from . import tools
from .api import NAMESPACED
from .jobs import JobPod, Outcome
from .objects import dig, identity, load_all, name_of

MANAGER = "argocd-controller"
PHASES = ("PreSync", "Sync", "PostSync")
EXCLUDED = ("Lease",)  # Argo CD has this built in, and only warns
KIND_ORDER = (
    *("Namespace", "NetworkPolicy", "PodDisruptionBudget", "ServiceAccount", "Secret", "ConfigMap"),
    *("ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding", "Service", "DaemonSet", "Pod", "Deployment"),
    *("Job", "CronJob"),
)


def build(overlay):
    return load_all(tools.run("kustomize", "build", overlay))


class ArgoCD:
    """A source is an overlay's folder or a list of manifests. A manifest that is refused raises `ApiError`."""

    def __init__(self, cluster, namespace="gpugen"):
        self.cluster, self.api, self.namespace = cluster, cluster.api, namespace
        self.manifests = []
        self.pruned = []
        self._tracked = set()

    def sync(self, source, *args, **options):
        """Extra arguments and options go to the hook's `Run`. A failed hook ends the sync."""
        hooks = []
        for prunes, manifests in self._waves(source):
            for key in prunes:
                self._prune(key)
            for job in self._apply(manifests):
                hooks.append(self._create_hook(job).run(*args, **options))
                if hooks[-1].code:
                    return _combined(hooks)
        return _combined(hooks)

    def apply(self, source):
        """Apply every wave, with no hook and no pruning."""
        for _, manifests in self._waves(source):
            self._apply(manifests)

    def start(self, source, *args, **options):
        """Apply every wave and start the hook, for a test that acts while it runs. Nothing is pruned."""
        self.apply(source)
        return self.hook().start(*args, **options)

    def hook(self):
        """The pod of the latest source's hook, with its mounts as they are now."""
        (job,) = filter(_hook_phase, self.manifests)
        return self._create_hook(job)

    def cronjob(self):
        """A pod of the live CronJob, with its mounts as they are now."""
        (cronjob,) = self.api.list("CronJob")
        return JobPod(self.cluster, cronjob)

    def run_cronjob(self, *args, **options):
        return self.cronjob().run(*args, **options)

    def _waves(self, source):
        self.manifests = [self._placed(obj) for obj in (source if isinstance(source, list) else build(source))]
        waves = defaultdict(lambda: ([], []))
        for key in sorted(self._tracked - {identity(obj) for obj in self.manifests}):
            live = self.api.find(*key)
            options = _annotation(live, "sync-options", "").replace(" ", "").split(",")
            if live and "Prune=false" not in options:
                phase, wave = _position(live)
                waves[phase, math.inf if "PruneLast=true" in options else wave][0].append(key)
        for obj in sorted(self.manifests, key=_order):
            waves[_position(obj)][1].append(obj)
        return [waves[position] for position in sorted(waves)]

    def _placed(self, obj):
        if obj["kind"] not in NAMESPACED:
            return obj
        return {**obj, "metadata": {"namespace": self.namespace, **obj["metadata"]}}

    def _apply(self, manifests):
        """Apply the ordinary objects and return the hooks."""
        for obj in manifests:
            if not _hook_phase(obj) and obj["kind"] not in EXCLUDED:
                self.api.apply(obj, MANAGER)
                self._tracked.add(identity(obj))
        return list(filter(_hook_phase, manifests))

    def _prune(self, key):
        self.api.delete(*key)
        self._tracked.remove(key)
        self.pruned.append(key)

    def _create_hook(self, job):
        if self.api.find(*identity(job)):
            self.api.delete(*identity(job))
        return JobPod(self.cluster, self.api.apply(job, MANAGER))


def _annotation(obj, name, default=None):
    return dig(obj, "metadata", "annotations", f"argocd.argoproj.io/{name}", default=default)


def _hook_phase(obj):
    return _annotation(obj, "hook")


def _position(obj):
    return PHASES.index(_hook_phase(obj) or "Sync"), int(_annotation(obj, "sync-wave", 0))


def _order(obj):
    return KIND_ORDER.index(obj["kind"]) if obj["kind"] in KIND_ORDER else len(KIND_ORDER), name_of(obj)


def _combined(hooks):
    requests = [request for hook in hooks for request in hook.requests]
    return Outcome(hooks[-1].code if hooks else 0, "".join(hook.log for hook in hooks), requests)
