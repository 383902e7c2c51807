"""Finds what keeps a node from its target: something that a person must correct, or something to wait for."""

from collections.abc import Collection, Iterable, Iterator

from ..context import Context
from ..desired import Pool
from ..kube import machines, names
from ..kube.documents import Json, dig
from ..kube.nodes import Node
from ..kube.pods import names_nfd_worker
from ..kube.reasons import Reason, some
from ..kube.taints import Taint, untolerated
from ..nodes import evidence
from ..nodes.targets import Target
from ..vendors import AMD, MIG, NVIDIA, SHARING, Vendor, switches
from ..vendors.nvidia import DAEMON_SETS, GPU_CLUSTER, is_off, stopping
from . import drivers

NOT_READY = Reason("NodeNotReady", "its kubelet to be Ready")
_STARTING_SECONDS = 1800
"""How long a new node may take to get its driver, and offer any GPU, or those of the layout in its template."""
_NFD_CURE = (
    "add the toleration to NFD's workers first: spec.operand.workerTolerations of the NodeFeatureDiscovery on "
    "OpenShift, or the Helm value node-feature-discovery.worker.tolerations"
)
_DRIVER_CURE = "add the toleration to spec.tolerations of its NVIDIADriver first, and let the operator replace the pod"


def blocked(context: Context, node: Node, target: Target) -> Reason | None:
    """Return what a person has to correct before the node is touched."""
    if denials := context.snapshot.denials.get(node.name):
        return Reason("WriteDenied", denials[0], "have the webhook, policy or controller accept the agent's edit")
    if reason := _undone_by_machine(context, node, target):
        return reason
    pool = target.pool
    if not pool:
        return None
    return (
        _in_two_pools(context, node)
        or _unstated_partition(node, target, pool)
        or _unsupported(context, node, target, pool)
        or drivers.obstacle(context, node)
        or _wrong_hardware(context, node, target, pool)
        or _undefined_layout(context, node, target, pool)
        or untolerated_taint(context, node, target)
        or _stopped_by_repartitioning(context, node, target)
    )


def is_new(context: Context, node: Node) -> bool:
    return bool(node.created and context.seconds_since(node.created) < _STARTING_SECONDS)


def shows_gpus(context: Context, node: Node, vendor: Vendor) -> bool:
    """Return whether the Node or a DRA driver shows that the node has the vendor's GPUs."""
    return evidence.shows_gpus(node, vendor) or node.name in context.snapshot.dra


def may_have_gpus(context: Context, node: Node, vendor: Vendor) -> bool:
    """Return whether the node shows the vendor's GPUs, or has a pod that would need them."""
    if shows_gpus(context, node, vendor):
        return True
    return any(vendor.name in pod.gpu_vendors or vendor.layouts.is_read_by(pod) for pod in context.pods_on(node))


def _undone_by_machine(context: Context, node: Node, target: Target) -> Reason | None:
    """Return why the node's Machine keeps it from its target. Outside a pool's sets, the owner's values stay."""
    machine = context.machines.get(node.machine)
    if machine and context.desired.is_misnamed(node, machine):
        problem = "its Machine's name and its owner point to different MachineSets"
        return Reason("MachineMisnamed", problem, "list the node under a pool's `nodes`, or replace the Machine")
    if not node.machine or context.desired.pool_by_machine(node):
        return None
    values = machines.others_written_back(machine, node, target.applied_to(node))
    if not values:
        return None
    return Reason(
        "MachinePinned",
        f"its Machine writes {some(values)} back",
        "name its MachineSet under a pool's `machineSets`; or take that out of the MachineSet's template, "
        "and replace the Machine",
    )


def _in_two_pools(context: Context, node: Node) -> Reason | None:
    pools = context.desired.pools_with(node)
    if len(pools) < 2:
        return None
    return Reason("TwoPools", f"it matches pools {pools[0].name} and {pools[1].name}", "make their members differ")


def _unstated_partition(node: Node, target: Target, pool: Pool) -> Reason | None:
    is_unstated = pool.vendor is AMD and pool.layout and not target.labels.get(AMD.layouts.label)
    if not (is_unstated and evidence.shows_division(node, pool)):
        return None
    cure = "state the pool's `partition`, SPX/NPS1 to undo it"
    return Reason("PartitionUnstated", f"it is partitioned, and pool {pool.name} is not", cure)


def _wrong_hardware(context: Context, node: Node, target: Target, pool: Pool) -> Reason | None:
    """Return why the node must not get its change. mig-parted, for one, wipes a GPU that lacks a profile."""
    new_layout = target.new_name(node, pool.vendor.layouts)
    if not (target.change or new_layout):
        return None
    if not (is_new(context, node) or may_have_gpus(context, node, pool.vendor)):
        return evidence.no_gpus(pool)
    if new_layout and target.change.repartitions:
        return evidence.wrong_model(node, pool) or evidence.wrong_count(node, pool)
    return evidence.wrong_model(node, pool) if target.change.driver else None


def _undefined_layout(context: Context, node: Node, target: Target, pool: Pool) -> Reason | None:
    layout, configs = target.new_name(node, MIG), context.configs[MIG]
    if not (layout and configs.foreign and configs.foreign_file_lacks(layout, pool.pci_ids)):
        return None
    cure = "add it there"
    if configs.foreign.name in MIG.built_in:
        cure = f"upgrade the operator, or list {layout} under the model's `stockGaps` in `catalog`"
    problem = f"the operator reads {configs.foreign}, which has no config {layout} for {pool.gpu}"
    return Reason("LayoutUndefined", problem, cure)


def _unsupported(context: Context, node: Node, target: Target, pool: Pool) -> Reason | None:
    """Return why the agent could not set or verify the layout or MPS change that the node is due, if it could not."""
    if not _bears_on_devices(context, node, target, pool):
        return None
    if cause := _offered_another_way(context, node, target, pool):
        return _cannot_change(cause)
    if label := _stopping_label(context, node, target):
        cure = "change the layout while that pod runs, and stop the pod in a later commit"
        return _cannot_change(f"{label} keeps off one of the operator's pods that this needs", cure)
    if context.operators[pool.vendor].lacks_device_plugin and not pool.vendor.read(node).resources:
        return _cannot_change("its device plugin is turned off, so nothing would show the result")
    return None


def _cannot_change(cause: str, cure: str = "describe the layout that it has, or take it out of its pool") -> Reason:
    return Reason("LayoutUnsupported", f"gpugen cannot change its layout, as {cause}", cure)


def _bears_on_devices(context: Context, node: Node, target: Target, pool: Pool) -> bool:
    """Return whether the target changes how the GPUs are divided or shared, or clashes with how they are now."""
    if target.change.repartitions or target.change.reshares:
        return True
    served = context.snapshot.dra.get(node.name)
    is_divided_under_dra = served and (served.parts or served.is_dynamic)
    if is_divided_under_dra and target.new_name(node, pool.vendor.layouts):  # applying that would undo the parts
        return True
    goes_to_vms = dict(target.change.switched).get(names.WORKLOAD_LABEL) in names.VM_WORKLOADS
    return goes_to_vms and pool.vendor.read(node).is_divided  # its slices would stay


def _offered_another_way(context: Context, node: Node, target: Target, pool: Pool) -> str | None:
    """Return a phrase for what has the node's GPUs in place of a device plugin, if anything has."""
    if pool.vendor is NVIDIA and context.snapshot.objects.get(GPU_CLUSTER):
        return "the operator runs as a GPUCluster, which has no mig-manager or device plugin"
    served = context.snapshot.dra.get(node.name)
    if served and served.is_dynamic:
        return "its DRA driver divides the GPUs on demand, and would destroy any other layout"
    if served:
        return "a DRA driver offers its GPUs, and would not notice a change"
    workload = pool.vendor.read(node).vm_workload
    is_set_by_agent = names.WORKLOAD_LABEL in target.labels or names.WORKLOAD_LABEL in node.owned.labels
    if workload and not is_set_by_agent:
        return f"its GPUs go to virtual machines ({workload})"
    return None


def _stopping_label(context: Context, node: Node, target: Target) -> str | None:
    """Return a phrase for a label that, once the node has its target, stops an operand that its change needs."""
    labels = target.applied_to(node).labels
    keys = context.operators[target.vendor].withdrawing(labels)
    if target.vendor is NVIDIA:
        if node.resources and is_off(node.labels, names.PLUGIN_LABEL):  # another device plugin serves it
            keys = stopping(labels)
        if target.change.repartitions:
            keys += stopping(labels, *switches.FOR_MIG)
        if context.operators[NVIDIA].ignores_workload_label and names.WORKLOAD_LABEL not in target.labels:
            keys = [key for key in keys if key != names.WORKLOAD_LABEL]
    if not keys:
        return None
    return f"the label {keys[0]}={labels[keys[0]]}" if keys[0] in labels else f"the lack of the label {keys[0]}"


def _stopped_by_repartitioning(context: Context, node: Node, target: Target) -> Reason | None:
    """Return a reason if the vendor's taint would stop a pod that repartitioning needs.

    OpenShift's own pods are left out, as AMD's procedure for OpenShift changes none of them.
    """
    taint = target.repartition_taint
    if not taint:
        return None
    for pod in context.pods_on(node):
        is_vital = (pod.is_nfd or pod.is_network_plugin) and not pod.namespace.startswith("openshift-")
        if is_vital and not pod.tolerates([taint]):
            problem = f"repartitioning needs the taint {taint}, which would stop its pod of {pod.owner}"
            return Reason("TaintUntolerated", f"{problem} in {pod.namespace}", "add the toleration there first")
    return None


def untolerated_taint(context: Context, node: Node, target: Target) -> Reason | None:
    """Return a reason if a new taint would keep off a pod that the GPUs need, and gpugen cannot prevent it."""
    for taint in target.new_taints(node):
        if reason := _keeping_operands_off(context, target.pool, [taint]):
            return reason
        for driver in drivers.coming(context, node, target):
            if reason := drivers.kept_off(driver, [taint]):
                return reason
        for pod in context.pods_on(node):
            # A driver pod's replacement has been judged by its NVIDIADriver. Any other may be no better than this pod.
            if pod.tolerates([taint]) or (pod.is_driver and pod.is_terminating):
                continue
            if pod.is_nfd:  # without its labels, the operator removes its whole stack from the node
                problem = f"Node Feature Discovery's pod {pod} does not tolerate {taint}"
                return Reason("TaintUntolerated", problem, _NFD_CURE)
            if pod.is_driver and context.operators[NVIDIA].uses_driver_objects and target.change.driver is None:
                return Reason("TaintUntolerated", f"driver pod {pod} does not tolerate {taint}", _DRIVER_CURE)
    return None


def untolerated_in_templates(context: Context, pool: Pool) -> Iterator[Reason]:
    """Yield a reason if a taint that is new to the pool's sets would keep such a pod off, and no node shows GPUs.

    A taint that new nodes get anyway is no reason: a refusal would prevent nothing, and come whenever the pool is idle.
    """
    objects = context.snapshot.objects
    if not pool.machine_sets or any(shows_gpus(context, node, pool.vendor) for node in context.members[pool]):
        return
    templates = [dig(objects.get(machines.SETS._replace(name=name)), *machines.TEMPLATE) for name in pool.machine_sets]
    new = {taint for each in templates if each for taint in pool.taints if taint not in machines.taints_of(each)}
    daemon_sets = dig(objects.get(DAEMON_SETS), "items") or ()
    if reason := keeping_nfd_off(pool, new, daemon_sets) or _keeping_operands_off(context, pool, new):
        yield reason


def _keeping_operands_off(context: Context, pool: Pool | None, taints: Iterable[Taint]) -> Reason | None:
    """Return a reason if the desired state relies on a default toleration, which the operator's own list replaces."""
    if not pool or pool.describe_only:
        return None
    patch, operator = context.desired.operator_patch(pool.vendor), context.operators[pool.vendor]
    lacking = [taint for taint in taints if taint.repels and not operator.tolerates(taint)]
    will_get_tolerations = patch.value(pool.vendor.toleration_fields[0])
    if not lacking or will_get_tolerations:
        return None
    cure = "add the toleration there first, or to its Helm values, which may restart the driver on every node"
    return Reason("TaintUntolerated", f"{patch.ref} does not tolerate {lacking[0]}", cure)


def keeping_nfd_off(pool: Pool, taints: Collection[Taint], daemon_sets: Iterable[Json]) -> Reason | None:
    """Return a reason if the cluster has workers of NFD, and none would run on a node with these taints."""
    workers = [each for each in daemon_sets if names_nfd_worker(each["metadata"]["name"])]
    lacking = [untolerated(taints, dig(each, "spec", "template", "spec", "tolerations") or ()) for each in workers]
    if not (lacking and all(lacking)):
        return None
    problem = f"Node Feature Discovery does not tolerate {lacking[0][0]}, so pool {pool.name} would get no driver"
    return Reason("TaintUntolerated", problem, _NFD_CURE)


def withheld(context: Context, node: Node, target: Target) -> Reason | None:
    """Return why a setting that the node's target needs is not in its operator's object yet."""
    workload = dict(target.change.switched).get(names.WORKLOAD_LABEL)
    if target.pool and workload in names.VM_WORKLOADS and context.operators[NVIDIA].ignores_workload_label:
        awaited = f"sandboxWorkloads.enabled in the ClusterPolicy, without which the operator ignores {workload}"
        return waiting_for(Reason("SandboxDisabled", awaited))
    if withheld_taints(context, node, target):
        return context.withheld[target.vendor].reason
    return context.withheld_strategy(target.pool) if target.new_name(node, SHARING) else None


def withheld_taints(context: Context, node: Node, target: Target) -> set[Taint]:
    """Return the node's new taints whose tolerations wait for a brake."""
    held, operator = context.withheld.get(target.vendor), context.operator(target.vendor)
    if not held:
        return set()
    untolerated = {taint for field in held.fields for taint in field.untolerated(operator or {})}
    return untolerated & set(target.new_taints(node))


def awaited(context: Context, node: Node, target: Target) -> Reason | None:
    """Return what the node waits for, apart from its turn and from being empty."""
    if target.change and node.maintenance:
        return node.maintenance
    if target.change and node.is_down:
        return NOT_READY
    is_tainted_by_agent = node.progress and node.progress.tainted
    if target.repartition_taint in node.taints and not is_tainted_by_agent:
        return Reason("ForeignTaint", f"whoever set the taint {target.repartition_taint} to remove it")
    absent = drivers.missing_object(context, target.pool) if target.change.driver else None
    if missing := absent or _missing_evidence(context, node, target):
        return missing
    for file, configs in context.configs.items():
        name = target.new_name(node, file) if configs.is_in_use else None
        unseen = configs.unseen(name, context.pods_on(node), context.now) if name else None
        if unseen:
            return unseen
    return _stale_operand(context, node, target)


def _stale_operand(context: Context, node: Node, target: Target) -> Reason | None:
    """Return a reason if the operator has yet to replace a pod from before its toleration of a new taint."""
    for taint in target.new_taints(node):
        for pod in context.pods_on(node):
            # The operator does not replace a driver pod by itself. The drain sees to that, where it matters.
            if pod.is_driver or pod.is_nfd or pod.is_terminating:
                continue
            if pod.operand_of == target.vendor.name and not pod.tolerates([taint]):
                return Reason("OperandStale", f"pod {pod} to be replaced by one that tolerates {taint}")
    return None


def _missing_evidence(context: Context, node: Node, target: Target) -> Reason | None:
    """Return what has to show the node's GPUs or their layout before it is cordoned or relabelled, if anything."""
    pool, vendor = target.pool, target.vendor
    if not pool:
        return None
    if node.name in context.snapshot.dra or vendor.read(node).vm_workload:
        return None  # no device plugin will ever tell
    if node.rollout and node.rollout.tainted:
        return None  # the agent's own taint has stopped the pods that would tell
    if target.change and not may_have_gpus(context, node, vendor):
        return Reason("LayoutUnknown", "Node Feature Discovery to find its GPUs")
    if target.change.switched or target.change.driver is not None:
        return None  # it is drained whatever its layout
    if context.operators[vendor].withdrawing(node.labels):
        return None  # the pods that would tell are turned off
    if target.new_name(node, vendor.layouts) and evidence.is_undecided(node, pool):
        return _awaited_layout(context, node, vendor)
    return None


def _awaited_layout(context: Context, node: Node, vendor: Vendor) -> Reason | None:
    """Return what may yet show that the node has its pool's layout already, if that is worth waiting for."""
    gpus = vendor.read(node)
    # A node that has just joined must get its taints at once, and its GPUs are whole unless a count says otherwise.
    is_starting = is_new(context, node) and not gpus.resources
    if not gpus.is_described and not is_starting:
        source = "GPU Feature Discovery" if vendor is NVIDIA else "its device plugin"
        cure = f"if that does not run, start it, or set {vendor.layouts.label} to the layout that it has"
        return Reason("LayoutUnknown", f"{source} to describe its GPUs, which may show that it needs no drain", cure)
    # The agent's own edits to the operator restart its device plugins.
    if any(pod.gpu_vendors for pod in context.pods_on(node)):
        return Reason("LayoutUnknown", "its device plugin to offer GPUs again, which may show that it needs no drain")
    return None


def waiting_for(what: Reason) -> Reason:
    return what.prefixed("waiting for ")
