"""Diagnoses that hold for both vendors."""

from ...core import names
from ...core.taints import untolerated
from ...core.vendors import AMD
from ...wording import count, listing, printable
from .. import signs
from .case import Case, Cause

_ONE_PLUGIN = "use the operator's own, which alone gpugen can configure, or keep the node out of the pools"


def not_ready(case: Case) -> Cause | None:
    if not case.node.is_down:
        return None
    return Cause("NotReady", "it is not Ready, so its resources may be stale", "look at its kubelet")


def unhealthy_devices(case: Case) -> Cause | None:
    node = case.node
    return marked_unhealthy(sum(node.capacity.values()) - sum(node.resources.values()))


def marked_unhealthy(unhealthy: int) -> Cause | None:
    if unhealthy <= 0:
        return None
    problem = f"the device plugin has marked {count(unhealthy, 'device')} unhealthy"
    cure = "look for the GPU's error in `dmesg`; restart the plugin once the GPU is repaired"
    return Cause("UnhealthyDevice", problem, cure)


def unfit_for_a_pool(case: Case) -> Cause | None:
    """Return why no pool could describe the node, whatever it offers."""
    return two_models(case.shown) or divided_by_provider(case.shown)


def two_models(shown: signs.Signs) -> Cause | None:
    if len(shown.cards) < 2:
        return None
    problem = printable(f"it holds {count(len(shown.cards), 'model')} of GPU, {listing(sorted(shown.cards))}")
    return Cause("TwoModels", problem, "a pool has one model, so move a card or keep the node out of the pools")


def divided_by_provider(shown: signs.Signs) -> Cause | None:
    if not (isinstance(shown, signs.NvidiaSigns) and shown.division):
        return None
    problem = printable(f"its provider's own device plugin divides or shares its GPUs ({shown.division})")
    return Cause("DividedByProvider", problem, "change that in the provider's node pool, and keep it out of gpugen's")


def other_device_plugin(case: Case) -> Cause | None:
    switches = (f"{names.DEPLOY_PREFIX}operands", names.PLUGIN_LABEL)
    if case.field(case.vendor.plugin_switch).text.lower() == "false" or case.setting("draDriver.enable").flag:
        off = f"the {case.vendor.operator_kind[1]}'s device plugin is off"
    elif label := next((key for key in switches if case.node.labels.get(key) == "false"), None):
        off = f"the label {label}=false keeps the operator's device plugin off it"
    else:
        return None
    if not case.node.resources:
        cure = "turn it on, unless pods get these GPUs through DRA or another plugin"
        return other_resources(case) or Cause("PluginOff", off, cure)
    return Cause("OtherPlugin", f"{off}, and another one counts its GPUs", _ONE_PLUGIN)


def other_resources(case: Case) -> Cause | None:
    """Find another plugin's resources. Some run beside the operator's plugin, so its own faults are tried first."""
    if not case.other_gpus:
        return None
    problem = f"another device plugin offers its GPUs, as {listing(case.other_gpus, most=3)}"
    return Cause("OtherPlugin", problem, _ONE_PLUGIN)


def under_maintenance(case: Case) -> Cause | None:
    if not (case.node.is_out_for_maintenance and (reason := case.node.maintenance)):
        return None
    worker = {"DriverUpgrade": "driver pod", "GpuRemediation": "remediation workflow"}.get(reason.code, "config daemon")
    cure = f"if that lasts, read the log of its {worker}"
    return Cause(reason.code, f"it is waiting for {reason.message}", cure)


def unfinished_layout(case: Case) -> Cause | None:
    name, state, reader = case.node.layout(case.vendor), case.node.verdict(case.vendor), case.vendor.layouts.reader
    if not name or state in (None, "success"):
        return None
    if state != "failed":
        return Cause("LayoutPending", f"its {reader} is still applying {name} ({state})", "wait, or read its log")
    return Cause(
        "LayoutFailed", f"its {reader} failed to apply {name}", f"empty the node, and restart its {reader} pod"
    )


def untolerated_taint(case: Case) -> Cause | None:
    """Find a taint that keeps the device plugin off. Kubernetes gives every DaemonSet tolerations of its own taints."""
    if not case.operator or case.node.resources:
        return None
    path = "devicePlugin.devicePluginTolerations" if case.vendor is AMD else "daemonsets.tolerations"
    built_in = [taint.toleration for taint in case.vendor.tolerated]
    taints = (taint for taint in case.node.taints if taint.is_lasting)
    if not (repelling := untolerated(taints, [entry.texts for entry in case.setting(path)] or built_in)):
        return None
    problem = f"the device plugin does not tolerate its taint {listing(map(str, repelling))}"
    return Cause("TaintUntolerated", problem, f"add a toleration to the {case.operator.object.kind}'s spec.{path}")


def lost_gpus(case: Case) -> Cause | None:
    """Compare the GPUs that the vendor's labels count with those that the provider does."""
    shown = case.shown
    found = shown.gpus if isinstance(shown, signs.AmdSigns) else None if shown.profile else shown.devices
    if not (found and shown.fitted) or found >= shown.fitted:
        return None
    problem = f"its provider counts {shown.fitted} GPUs, and the driver has found {found}"
    return Cause("GpuLost", problem, "look in `dmesg` for a GPU that is off the bus, or replace the node")


def no_driver(case: Case) -> Cause | None:
    is_labelled = case.shown.identity and not case.shown.provider
    if case.node.resources or is_labelled or not signs.vendors(case.node):
        return None
    labeller = "the node labeller" if case.vendor is AMD else "GPU Feature Discovery"
    problem = f"neither {labeller} nor a device plugin reports its GPUs, and both wait for the driver"
    return Cause("NoDriver", problem, "read the log of its driver pod")
