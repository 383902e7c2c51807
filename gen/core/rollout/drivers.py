"""A node's move to another NVIDIADriver: what speaks against it, and what shows that it is done.

The operator drains nothing for such a move. It stops the old driver pod as soon as the node's label changes.
"""

from collections.abc import Iterator, Mapping, Sequence

from ..context import Context
from ..desired import Pool
from ..kube import drivers
from ..kube.documents import Json, dig
from ..kube.drivers import name_of
from ..kube.nodes import Node
from ..kube.pods import Pod
from ..kube.reasons import Reason, named, some
from ..kube.taints import NVIDIA_TAINT, Taint, untolerated
from ..nodes.targets import Target
from ..vendors import DRIVERS, MIG, NVIDIA, nvidia, switches

_SWITCH_OFF = Reason(
    "DriverObjectsOff",
    "the operator does not use NVIDIADrivers, so it would ignore a pool's `driver`",
    "on operator 26.7 or later, set the Helm value driver.nvidiaDriverCRD.enabled, or without Helm the ClusterPolicy's "
    "spec.driver.useNvidiaDriverCRD, with a default NVIDIADriver that has the present version and settings",
)
_TOO_OLD = Reason(
    "DriverOperatorOld",
    "the operator's NVIDIADrivers have no field `default`, so it is older than 26.7",
    "upgrade the operator and its CRDs, or remove `driver`",
)
_NO_DEFAULT = Reason(
    "DriverDefaultMissing",
    "no NVIDIADriver is the default, so a node without gpugen's label would have no driver",
    "on operator 26.7 or later, set spec.default on one that has no nodeSelector",
)


# Before any node is touched


def refusals(context: Context) -> Iterator[Reason]:
    """Yield why the pools' drivers cannot be given to their nodes. Nodes with the same problem share one reason."""
    moving = [node for node in context.in_service if context.targets[node.name].change.driver is not None]
    if not (moving or any(pool.driver for pool in context.desired.pools)):
        return
    if reason := _unready_operator(context):
        yield reason._replace(subject=DRIVERS)
        return
    nodes: dict[Reason, list[str]] = {}
    for node in context.nodes:
        for reason in _overlap(context, node):
            nodes.setdefault(reason, []).append(node.name)
    for node in moving:
        for reason in (*_lost_settings(context, node), *_unfit_default(context, node), *_orphan(context, node)):
            nodes.setdefault(reason, []).append(node.name)
    for reason, names in nodes.items():
        yield reason.prefixed(f"{named('node', names)}: ")._replace(subject=DRIVERS)


def _unready_operator(context: Context) -> Reason | None:
    operator, objects = context.operators[NVIDIA], context.snapshot.objects
    if context.desired.operators[NVIDIA] in objects and not operator.uses_driver_objects:
        return _SWITCH_OFF
    if DRIVERS not in objects:
        return None
    others = [driver for driver in operator.drivers if not drivers.is_gpugens(driver)]
    if any(dig(driver, "spec", "default") is None for driver in others):  # from 26.7, the API server fills it in
        return _TOO_OLD
    defaults = [name_of(driver) for driver in others if driver["spec"]["default"]]
    if len(defaults) > 1:
        problem = f"NVIDIADrivers {some(defaults)} are each the default, so the operator moves no node"
        return Reason("DriverOverlap", problem, "keep spec.default on one")
    return None if defaults else _NO_DEFAULT


def _overlap(context: Context, node: Node) -> Iterator[Reason]:
    """Yield a reason if two objects would select the node. The operator then gives no node at all a new driver."""
    target = context.targets[node.name]
    labels = target.applied_to(node).labels if target.change else node.labels
    selecting = {name_of(driver) for driver in context.operators[NVIDIA].selecting(labels)}
    if drivers.LABEL in target.labels:  # its object may be yet to come
        selecting.add(drivers.object_name(target.labels[drivers.LABEL]))
    if len(selecting) > 1:
        problem = f"NVIDIADrivers {' and '.join(sorted(selecting))} would both apply, which stops the operator"
        yield Reason("DriverOverlap", problem, "narrow the nodeSelector of your own, or remove the pool's `driver`")


def _lost_settings(context: Context, node: Node) -> Iterator[Reason]:
    """Yield what the node's present driver has, and its pool's lacks. Between two of gpugen's, the inventory rules."""
    pool = context.targets[node.name].pool
    present = next(iter(context.operators[NVIDIA].drivers_for(node.labels)), None)
    if not (pool and pool.driver and present) or drivers.is_gpugens(present):
        return
    lost = pool.driver.dropped_from(present.get("spec", {}))
    if "driverType" in lost:
        problem = f"NVIDIADriver {name_of(present)} installs a vGPU driver, which gpugen does not"
        yield Reason("DriverSettingLost", problem, "remove the pool's `driver`")
    elif lost:
        problem = f"NVIDIADriver {name_of(present)} sets {', '.join(lost)}, which the pool's driver would lose"
        cure = "copy that to `nvidia.driver`, or state there the value that you want in its place"
        yield Reason("DriverSettingLost", problem, cure)


def _unfit_default(context: Context, node: Node) -> Iterator[Reason]:
    """Yield why a node that goes back to the operator's own driver would be left without one."""
    target = context.targets[node.name]
    if drivers.LABEL in target.labels:
        return
    reason = unsuitable(context, node, target.pool) if target.pool else None
    if reason:
        yield reason
    taints = [taint for taint in (*node.taints, *target.taints) if taint.is_lasting]
    for driver in context.operators[NVIDIA].drivers_for(_without_label(node)):
        if reason := kept_off(driver, taints):
            yield reason


def _orphan(context: Context, node: Node) -> Iterator[Reason]:
    """Yield a reason if the ClusterPolicy's driver pod still runs. No label stops it, and no new one starts by it."""
    if any(pod.is_orphaned_driver for pod in context.pods_on(node)):
        problem = "the driver pod is from before the switch to NVIDIADrivers, and has no owner"
        cure = "let the operator's upgrade replace it; without automatic upgrades, drain the node and delete the pod"
        yield Reason("DriverOrphaned", problem, cure)


def coming(context: Context, node: Node, target: Target) -> list[Json]:
    """Return the NVIDIADrivers that will run a pod on the node. Its owner label holds unless the target moves it."""
    operator, owner = context.operators[target.vendor], node.labels.get(drivers.OWNER_LABEL)
    if target.change.driver is not None:
        return []  # gpugen's own tolerate every taint, and `refusals` judges the default
    if owner and DRIVERS.kind not in dict(target.change.switched):
        return [driver for driver in operator.drivers if name_of(driver) == owner]
    return operator.drivers_for(target.applied_to(node).labels) if operator.drivers else []


def kept_off(driver: Json, taints: Sequence[Taint]) -> Reason | None:
    """Return a reason if any of these taints would keep an NVIDIADriver's pod off a node."""
    repelling = untolerated(taints, [NVIDIA_TAINT.toleration, *(dig(driver, "spec", "tolerations") or ())])
    if not repelling:
        return None
    problem = f"NVIDIADriver {name_of(driver)} does not tolerate {some(repelling)}"
    return Reason("TaintUntolerated", problem, "add the toleration to its spec.tolerations first")


def obstacle(context: Context, node: Node) -> Reason | None:
    """Return why the agent could not install or verify the driver that the node is due, if it could not."""
    target = context.targets[node.name]
    if target.change.driver is None:
        return None
    labels = target.applied_to(node).labels
    if keys := nvidia.stopping(labels, *switches.FOR_DRIVER):
        cause = f"the label {keys[0]}={labels[keys[0]]} keeps off one of the operator's pods that this needs"
    elif node.name in context.snapshot.dra or context.operators[NVIDIA].lacks_device_plugin:
        cause = "it does not run the operator's device plugin, so nothing would show the result"
    else:
        return None
    cure = "give it a pool with the `driver` that it has, or with none if that is the operator's"
    return Reason("DriverUnsupported", f"gpugen cannot change its driver, as {cause}", cure)


def missing_object(context: Context, pool: Pool | None) -> Reason | None:
    """Return a reason to wait if the pool's NVIDIADriver does not exist. Its arrival would move a labelled node."""
    if not (pool and pool.driver) or pool.driver.name in map(name_of, context.operators[NVIDIA].drivers):
        return None
    return Reason("DriverObjectMissing", f"the sync to create NVIDIADriver {pool.driver.name}")


# After the node's label has changed


def pod_of(context: Context, node: Node) -> Pod | None:
    """Return the node's pod of the NVIDIADriver that it is meant to have."""
    owner = _owner(context, node)
    pods = (pod for pod in context.pods_on(node) if pod.is_driver and not pod.is_terminating)
    return next((pod for pod in pods if pod.driver_object == owner), None)


def unloaded(context: Context, node: Node) -> Reason | None:
    """Return what has yet to show that the node runs its driver, if anything."""
    owner, pod = _owner(context, node), pod_of(context, node)
    if owner and node.labels.get(drivers.OWNER_LABEL) != owner:
        return Reason("DriverLoading", f"its operator to hand it to NVIDIADriver {owner}")
    if not (pod and pod.is_ready):
        return Reason("DriverLoading", f"a pod of {_source(owner)} to build and load the driver")
    version = context.targets[node.name].driver or drivers.version_in(_spec(context, node.labels).get("version"))
    if version and NVIDIA.read(node).driver != version:
        return Reason("DriverLoading", f"GPU Feature Discovery to report driver {version}")
    if reapplies_layout(context, node) and NVIDIA.read(node).verdict not in ("success", "failed"):
        return Reason("OperatorWorking", f"its {MIG.reader} pod to apply {NVIDIA.read(node).layout}")
    return None


def reapplies_layout(context: Context, node: Node) -> bool:
    """Return whether mig-manager restarts after a new driver, and reports on the node's layout again."""
    gpus = NVIDIA.read(node)
    has_manager = nvidia.runs(node.labels, switches.MIG_MANAGER) and not context.operators[NVIDIA].lacks_mig_manager
    return has_manager and bool(gpus.layout) and not gpus.lacks_mig


def _owner(context: Context, node: Node) -> str | None:
    """Return the NVIDIADriver that the node is meant to have. None stands for the ClusterPolicy's driver."""
    if context.operators[NVIDIA].ignores_driver_objects:
        return None
    if digest := node.labels.get(drivers.LABEL):
        return drivers.object_name(digest)
    return next(map(name_of, context.operators[NVIDIA].drivers_for(node.labels)), None)


# At any time


def other_version(node: Node, pool: Pool) -> Reason | None:
    """Return a reason if the node has the label of its pool's driver, and reports another version."""
    if not pool.driver or node.labels.get(drivers.LABEL) != pool.driver.digest:
        return None
    running = NVIDIA.read(node).driver
    if running in (None, pool.driver.version):
        return None
    cure = f"read the status of NVIDIADriver {pool.driver.name}, and see whether the host has a driver of its own"
    return Reason("WrongDriver", f"it runs driver {running}, not {pool.driver.version}", cure, key=("driver",))


def unsuitable(context: Context, node: Node, pool: Pool) -> Reason | None:
    """Return a reason if the pool leaves the driver to the operator, and the operator's cannot run its GPUs."""
    operator, support = context.operators[NVIDIA], pool.supported_drivers
    if pool.driver or not (any(support) and operator.config):
        return None
    labels = _without_label(node)
    if not operator.runs_driver(labels):
        return None
    spec, owner = _spec(context, labels), next(map(name_of, operator.drivers_for(labels)), None)
    # OpenShift names its driver by a digest, so only the nodes on which it has loaded tell the version.
    version = drivers.branch_in(spec) or context.running_drivers.get(owner)
    source = _source(owner)
    if version and not support.has_branch(version):
        problem = f"{source} installs driver {version}, which cannot run {pool.gpu}"
        return Reason("DriverUnsuitable", problem, f"give pool {pool.name} a `driver` of branch {support.branches}")
    if not support.has_modules(spec.get("kernelModuleType")):
        problem = f"{source} installs {spec['kernelModuleType']} kernel modules, which cannot run {pool.gpu}"
        return Reason("DriverUnsuitable", problem, f"set its kernelModuleType to auto, or give {pool.name} a `driver`")
    return None


def _spec(context: Context, labels: Mapping[str, str]) -> Json:
    """Return the settings of the driver that the operator gives a node with these labels."""
    operator = context.operators[NVIDIA]
    if operator.uses_driver_objects:
        return dig(next(iter(operator.drivers_for(labels)), None), "spec") or {}
    return dig(operator.config, "spec", "driver") or {}


def _source(owner: str | None) -> str:
    return f"NVIDIADriver {owner}" if owner else "the ClusterPolicy"


def _without_label(node: Node) -> Mapping[str, str]:
    if drivers.LABEL not in node.labels:
        return node.labels
    return {key: value for key, value in node.labels.items() if key != drivers.LABEL}
