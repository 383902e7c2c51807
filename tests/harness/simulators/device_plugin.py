"""NVIDIA's device plugin and GPU feature discovery: what a layout looks like from outside."""

from collections import Counter

from . import mig

CONFIG = "nvidia.com/device-plugin.config"
GPU = "nvidia.com/gpu"


def plugin(host, env, mount):
    """Reads its config when its pod starts and when the label changes; an edit of the content goes unnoticed."""
    host.plugin_settings = None
    loaded = missing = object()
    while True:
        files = mount.files()
        key = (host.label(CONFIG) or env["DEFAULT_CONFIG"]) if mount.exists else ""
        if key != loaded:
            config = mig.parse(files.get(key, "")) if key else {}
            if config is not None:
                strategy = env["MIG_STRATEGY"] or config.get("flags", {}).get("migStrategy", "none")
                host.plugin_settings, loaded = (strategy, config.get("sharing") or {}), key
            elif key != missing:
                # The config manager crashes until the key appears; a plugin that already runs carries on.
                host.report("unknown-sharing-config", key)
                missing = key
        yield


def discover(model, layout, strategy, sharing):
    """The node's resources and labels."""
    whole = layout.count(None)
    slices = sum((Counter(dict(gpu)) for gpu in layout if gpu), Counter())
    labels = {
        "nvidia.com/gpu.family": model.family,
        "nvidia.com/mig.capable": bool(model.profiles),
        "nvidia.com/mig.strategy": strategy,
        "nvidia.com/mps.capable": "mps" in sharing,
    }
    # By resource: the product, the memory of one device, the devices that the labels count, and those on offer.
    devices = {GPU: (model.product, model.mebibytes, len(layout), whole)}
    if strategy == "single" and whole < len(layout):
        if whole or len(slices) != 1 or () in layout:
            devices = {GPU: (f"{model.product}-MIG-INVALID", 0, 0, 0)}
        else:
            devices = {GPU: _slices(model, *slices.popitem())}
    elif strategy == "mixed":
        devices |= {f"nvidia.com/mig-{name.replace('+', '.')}": _slices(model, name, n) for name, n in slices.items()}

    method, settings = next(iter(sharing.items()), (None, {}))
    shared = {_qualified(entry["name"]): entry["replicas"] for entry in settings.get("resources", [])}
    resources = {}
    for resource, (product, memory, count, offered) in devices.items():
        replicas = shared.get(resource, 1) if offered else 0
        renamed = replicas > 1 and settings.get("renameByDefault")
        labels |= {
            f"{resource}.product": product + ("-SHARED" if replicas > 1 and not renamed else ""),
            f"{resource}.memory": memory,
            f"{resource}.count": count,
            f"{resource}.replicas": replicas,
            f"{resource}.sharing-strategy": "none" if replicas < 2 else "mps" if method == "mps" else "time-slicing",
        }
        if offered:
            resources[resource + (".shared" if renamed else "")] = offered * replicas

    bad_mps = method == "mps" and (strategy == "mixed" or whole < len(layout))
    if bad_mps or len(sharing) > 1 or (method and min(shared.values(), default=0) < 2):
        resources = {}
    return resources, {key: value if isinstance(value, str) else str(value).lower() for key, value in labels.items()}


def _slices(model, profile, count):
    return f"{model.product}-MIG-{profile.replace('+', '.')}", model.slice_mebibytes(profile), count, count


def _qualified(resource):
    return resource if "/" in resource else f"nvidia.com/{resource}"
