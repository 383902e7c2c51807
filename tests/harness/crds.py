"""The operators' and OpenShift's CRDs: the real ones where they are at hand, else minimal stand-ins."""

from . import tools
from .api import KINDS, NAMESPACED, ApiError
from .objects import manifest
from .waiting import wait_until

CUSTOM_KINDS = ("ClusterPolicy", "DeviceConfig", "Console", "ConsolePlugin", "Application", "AppProject")
CUSTOM_KINDS += ("PrometheusRule", "AlertingRule")


def install(plane, kinds=CUSTOM_KINDS):
    """Those that a test installs go with the next reset."""
    files = []
    for kind in kinds:
        group, _, plural = _names(kind)
        if path := tools.find_upstream(f"crds/{group}_{plural}.yaml"):
            files.append(f"--filename={path}")
        else:
            plane.api.create(_stand_in(kind))
    if files:
        plane.kubectl("create", "--validate=false", *files)
    for kind in kinds:
        wait_until(lambda kind=kind: _is_served(plane.api, kind), f"the {kind} CRD", timeout=60)


def _names(kind):
    api_version, plural = KINDS[kind]
    return *api_version.split("/"), plural


def _is_served(api, kind):
    try:
        api.list(kind)
    except ApiError:
        return False
    return True


def _open(**properties):
    return {"type": "object", "x-kubernetes-preserve-unknown-fields": True, "properties": properties}


def _stand_in(kind):
    group, version, plural = _names(kind)
    schema = _open()
    if kind == "ClusterPolicy":
        # Naming a MIG ConfigMap switches this default on, and with it the relabelling of unlabelled nodes.
        default = {"type": "string", "enum": ["all-disabled", ""], "default": "all-disabled"}
        schema = _open(spec=_open(migManager=_open(config=_open(default=default))))
    if kind == "NVIDIADriver":
        schema = _open(spec=_open(default={"type": "boolean", "default": False}))
    spec = {
        "group": group,
        "names": {"kind": kind, "plural": plural},
        "scope": "Namespaced" if kind in NAMESPACED else "Cluster",
        "versions": [{"name": version, "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}],
    }
    return manifest("CustomResourceDefinition", f"{plural}.{group}", spec=spec)
