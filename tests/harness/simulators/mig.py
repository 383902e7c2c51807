"""mig-parted's file format, and mig-manager.

In a layout, a whole GPU is None and a GPU in MIG mode is its sorted (profile, count) pairs.
"""

import functools
import json
import re
from collections import defaultdict

from ruamel.yaml import YAML, YAMLError

from .nvidia_gpus import MODELS

CONFIG = "nvidia.com/mig.config"
STATE = "nvidia.com/mig.config.state"
DEPLOY_PLUGIN = "nvidia.com/gpu.deploy.device-plugin"
PAUSED = "paused-for-mig-change"
DEFAULT_CONFIG_MAP = "default-mig-parted-config"
PROFILE = re.compile(r"(\d+c\.)?\d+g\.\d+gb([+-][a-z.]+)?")


class Refused(Exception):
    """mig-parted gives up before it touches a GPU."""


def _built_ins():
    configs = defaultdict(list)
    configs["all-disabled"].append({"devices": "all", "mig-enabled": False})
    configs["all-enabled"].append({"devices": "all", "mig-enabled": True, "mig-devices": {}})
    for model in MODELS.values():
        mixes = {f"all-{name.replace('+', '.')}": {name: most} for name, (_, _, most) in model.profiles.items()}
        if names := list(model.profiles):
            mixes["all-balanced"] = {names[0]: 2, names[2]: 1, names[3]: 1}
        for config, mix in mixes.items():
            entry = {"device-filter": [model.device_filter], "devices": "all", "mig-enabled": True, "mig-devices": mix}
            configs[config].append(entry)
    return json.dumps({"version": "v1", "mig-configs": configs})


BUILT_INS = _built_ins()


@functools.cache
def parse(text):
    """Read one of NVIDIA's config files, which may be YAML or JSON; None if it is neither."""
    try:
        document = YAML(typ="safe", pure=True).load(text)
    except YAMLError:
        return None
    return document if isinstance(document, dict) and document.get("version") == "v1" else None


def _is_valid(entry):
    if not isinstance(entry, dict) or entry.keys() - {"devices", "device-filter", "mig-enabled", "mig-devices"}:
        return False
    devices, enabled, mix = entry.get("devices"), entry.get("mig-enabled"), entry.get("mig-devices")
    counts = (mix or {}).values()
    return (
        (devices == "all" or (isinstance(devices, list) and all(type(index) is int for index in devices)))
        and all(isinstance(device, str) for device in _filters(entry))
        and isinstance(enabled, bool)
        and (mix is not None if enabled else not mix)
        and all(PROFILE.fullmatch(profile) for profile in mix or {})
        and all(type(count) is int and count >= 0 for count in counts)
        and (not counts or any(counts))
    )


def _filters(entry):
    filters = entry.get("device-filter", [])
    return filters if isinstance(filters, list) else [filters]


def _entries(text, config):
    document = parse(text)
    if not document or document.keys() != {"version", "mig-configs"} or not document["mig-configs"]:
        raise Refused("not a mig-parted file")
    configs = document["mig-configs"]
    # One malformed config spoils the file for every node.
    if not all(isinstance(entries, list) and entries and all(map(_is_valid, entries)) for entries in configs.values()):
        raise Refused("malformed config")
    if config not in configs:
        raise Refused(f"no config named {config}")
    return configs[config]


def resolve(text, config, model, current):
    """The layout that a config asks for. GPUs that no entry matches stay as they are."""
    layout = list(current)
    for entry in _entries(text, config):
        filters = [device.lower() for device in _filters(entry)]
        if filters and model.device_filter.lower() not in filters:
            continue
        if entry["mig-enabled"] and not model.profiles:
            if entry["devices"] == "all":
                continue
            raise Refused(f"{model.product} has no MIG mode")
        mix = {profile: count for profile, count in (entry.get("mig-devices") or {}).items() if count}
        if mix.keys() - model.profiles.keys():
            mix = {}  # A profile that this GPU lacks is no error: the GPU ends up empty.
        for index in range(len(layout)):
            if entry["devices"] == "all" or index in entry["devices"]:
                layout[index] = instances(mix) if entry["mig-enabled"] else None
    return tuple(layout)


def instances(mix):
    return None if mix is None else tuple(sorted(mix.items()))


def manager(host, env, mount):
    """Acts when its pod starts and when the label's value changes, and never retries."""
    seen = None
    while True:
        mount.files()
        config = host.label(CONFIG)
        changed, seen = config != seen, config
        if config and changed:
            yield host.sim.delays.validation
            text = mount.files().get("config.yaml", "") if mount.exists else BUILT_INS
            succeeded = yield from _apply(host, text, config)
            host.write_labels({STATE: "success" if succeeded else "failed", DEPLOY_PLUGIN: "true"})
        yield


def _apply(host, text, config):
    try:
        wanted = resolve(text, config, host.model, host.layout)
    except Refused:
        return False
    if wanted == host.layout:
        return True

    busy = host.gpu_pods()
    host.write_labels({STATE: "pending", DEPLOY_PLUGIN: PAUSED})
    yield host.sim.delays.partitioning
    if busy := busy or host.gpu_pods():
        host.report("repartitioned-busy-gpu", f"{config} under {', '.join(busy)}")
        return False
    # Failure is found only by trying, when the old instances are already gone.
    if host.fails(config):
        host.layout = tuple(old if old == new else () for old, new in zip(host.layout, wanted, strict=True))
        return False
    host.layout = tuple(gpu if gpu is None or host.model.fits(dict(gpu)) else () for gpu in wanted)
    return host.layout == wanted
