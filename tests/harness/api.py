"""A small keep-alive JSON client for the API server."""

import contextlib
import http.client
import json
import select
import threading
from urllib.parse import urlencode

from .https import LOOPBACK
from .objects import identity

RBAC = "rbac.authorization.k8s.io/v1"
ADMISSION = "admissionregistration.k8s.io/v1"
KUEUE = "kueue.x-k8s.io/v1beta2"

CLUSTER_SCOPED = {
    "Namespace": ("v1", "namespaces"),
    "Node": ("v1", "nodes"),
    "ClusterRole": (RBAC, "clusterroles"),
    "ClusterRoleBinding": (RBAC, "clusterrolebindings"),
    "CustomResourceDefinition": ("apiextensions.k8s.io/v1", "customresourcedefinitions"),
    "ResourceSlice": ("resource.k8s.io/v1", "resourceslices"),
    "ValidatingAdmissionPolicy": (ADMISSION, "validatingadmissionpolicies"),
    "ValidatingAdmissionPolicyBinding": (ADMISSION, "validatingadmissionpolicybindings"),
    "ClusterPolicy": ("nvidia.com/v1", "clusterpolicies"),
    "NVIDIADriver": ("nvidia.com/v1alpha1", "nvidiadrivers"),
    "Console": ("operator.openshift.io/v1", "consoles"),
    "ConsolePlugin": ("console.openshift.io/v1", "consoleplugins"),
    "ResourceFlavor": (KUEUE, "resourceflavors"),
    "PersistentVolume": ("v1", "persistentvolumes"),
    "StorageClass": ("storage.k8s.io/v1", "storageclasses"),
    "ClusterQueue": (KUEUE, "clusterqueues"),
    "WorkloadPriorityClass": (KUEUE, "workloadpriorityclasses"),
}
NAMESPACED = {
    "ServiceAccount": ("v1", "serviceaccounts"),
    "Secret": ("v1", "secrets"),
    "ConfigMap": ("v1", "configmaps"),
    "Service": ("v1", "services"),
    "Pod": ("v1", "pods"),
    "PersistentVolumeClaim": ("v1", "persistentvolumeclaims"),
    "Event": ("v1", "events"),
    "ResourceQuota": ("v1", "resourcequotas"),
    "LocalQueue": (KUEUE, "localqueues"),
    "HardwareProfile": ("infrastructure.opendatahub.io/v1", "hardwareprofiles"),
    "Role": (RBAC, "roles"),
    "RoleBinding": (RBAC, "rolebindings"),
    "Deployment": ("apps/v1", "deployments"),
    "DaemonSet": ("apps/v1", "daemonsets"),
    "Job": ("batch/v1", "jobs"),
    "CronJob": ("batch/v1", "cronjobs"),
    "Lease": ("coordination.k8s.io/v1", "leases"),
    "NetworkPolicy": ("networking.k8s.io/v1", "networkpolicies"),
    "PodDisruptionBudget": ("policy/v1", "poddisruptionbudgets"),
    "ResourceClaim": ("resource.k8s.io/v1", "resourceclaims"),
    "DeviceConfig": ("amd.com/v1alpha1", "deviceconfigs"),
    "Application": ("argoproj.io/v1alpha1", "applications"),
    "PrometheusRule": ("monitoring.coreos.com/v1", "prometheusrules"),
    "AlertingRule": ("monitoring.openshift.io/v1", "alertingrules"),
    "AppProject": ("argoproj.io/v1alpha1", "appprojects"),
    "MachineSet": ("machine.openshift.io/v1beta1", "machinesets"),
    "Machine": ("machine.openshift.io/v1beta1", "machines"),
    "MachineAutoscaler": ("autoscaling.openshift.io/v1beta1", "machineautoscalers"),
}
KINDS = CLUSTER_SCOPED | NAMESPACED


class ApiError(Exception):
    def __init__(self, status, message):
        super().__init__(f"{status}: {message}")
        self.status = status


@contextlib.contextmanager
def ignoring(*statuses):
    try:
        yield
    except ApiError as error:
        if error.status not in statuses:
            raise


def path_of(kind, name=None, namespace=None):
    version, plural = KINDS[kind]
    root = "/api/v1" if version == "v1" else f"/apis/{version}"
    scope = f"/namespaces/{namespace}" if namespace and kind in NAMESPACED else ""
    return f"{root}{scope}/{plural}" + (f"/{name}" if name else "")


def typed(obj):
    return {"apiVersion": KINDS[obj["kind"]][0], **obj}


class Api:
    """Safe to share between threads. Every write is validated strictly."""

    def __init__(self, port, context, token):
        self.port, self.context, self.token = port, context, token
        self._local = threading.local()

    def connect(self, timeout=60):
        return http.client.HTTPSConnection(LOOPBACK, self.port, context=self.context, timeout=timeout)

    def send(self, method, url, body, headers):
        """One raw exchange on this thread's connection: the response and its bytes."""
        connection = self._local.connection = getattr(self._local, "connection", None) or self.connect()
        if connection.sock and select.select([connection.sock], [], [], 0)[0]:
            connection.close()  # An idle connection is readable only once the server has hung up.
        try:
            connection.request(method, url, body, headers)
            response = connection.getresponse()
            return response, response.read()
        except BaseException:
            connection.close()
            raise

    def request(self, method, path, body=None, content_type="application/json", **query):
        query = urlencode({key: value for key, value in query.items() if value is not None})
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": content_type, "User-Agent": "harness"}
        response, payload = self.send(method, f"{path}?{query}", None if body is None else json.dumps(body), headers)
        if response.status >= 400:
            raise ApiError(response.status, f"{method} {path}: {payload.decode()}")
        return json.loads(payload)

    def get(self, kind, name, namespace=None):
        return self.request("GET", path_of(kind, name, namespace))

    def find(self, kind, name, namespace=None):
        """The object, or None."""
        with ignoring(404):
            return self.get(kind, name, namespace)

    def list(self, kind, namespace=None, *, labels=None, fields=None):
        found = self.request("GET", path_of(kind, None, namespace), labelSelector=labels, fieldSelector=fields)
        return [typed({"kind": kind, **item}) for item in found["items"]]

    def create(self, obj, *, dry_run=False):
        path = path_of(obj["kind"], None, obj["metadata"].get("namespace"))
        return self.request("POST", path, typed(obj), fieldValidation="Strict", dryRun="All" if dry_run else None)

    def apply(self, obj, manager="harness"):
        """Server-side, with conflicts forced."""
        options = {"fieldManager": manager, "force": "true", "fieldValidation": "Strict"}
        return self.request("PATCH", path_of(*identity(obj)), typed(obj), "application/apply-patch+yaml", **options)

    def patch(self, kind, name, patch, namespace=None, **query):
        path = path_of(kind, name, namespace)
        return self.request("PATCH", path, patch, "application/merge-patch+json", fieldValidation="Strict", **query)

    def patch_status(self, kind, name, status, namespace=None):
        return self.patch(kind, f"{name}/status", {"status": status}, namespace)

    def delete(self, kind, name, namespace=None, *, grace=None):
        # Any other policy sets a finalizer, and no garbage collector runs to lift it.
        options = {"propagationPolicy": "Background", "gracePeriodSeconds": grace}
        return self.request("DELETE", path_of(kind, name, namespace), **options)

    def token_of(self, service_account, namespace):
        path = path_of("ServiceAccount", f"{service_account}/token", namespace)
        return self.request("POST", path, {"spec": {}})["status"]["token"]

    def with_token(self, token):
        return Api(self.port, self.context, token)
