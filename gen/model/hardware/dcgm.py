"""The DCGM exporter's metrics: the defaults, the dashboard's, and which field names exist."""

import functools
import json
import re
from pathlib import Path
from typing import NamedTuple

TYPES = ("gauge", "counter", "histogram", "summary", "label")


class Metric(NamedTuple):
    name: str
    type: str
    help: str


# The fields of dcgm-exporter's dcp-metrics-included.csv (d5e5f510). A custom file replaces it, so they are repeated.
DEFAULTS = (
    Metric("DCGM_FI_DEV_SM_CLOCK", "gauge", "Speed of the streaming multiprocessors in MHz."),
    Metric("DCGM_FI_DEV_MEM_CLOCK", "gauge", "Speed of the memory in MHz."),
    Metric("DCGM_FI_DEV_MEMORY_TEMP", "gauge", "Degrees Celsius at the memory."),
    Metric("DCGM_FI_DEV_GPU_TEMP", "gauge", "Degrees Celsius at the GPU core."),
    Metric("DCGM_FI_DEV_POWER_USAGE", "gauge", "Watts that the board draws now."),
    Metric("DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION", "counter", "Millijoules used since the node started."),
    Metric("DCGM_FI_DEV_PCIE_REPLAY_COUNTER", "counter", "PCIe packets that had to be sent again."),
    Metric("DCGM_FI_DEV_GPU_UTIL", "gauge", "Percent of the time that a kernel ran. Absent under MIG."),
    Metric("DCGM_FI_DEV_MEM_COPY_UTIL", "gauge", "Percent of the time that memory was in use. Absent under MIG."),
    Metric("DCGM_FI_DEV_ENC_UTIL", "gauge", "Percent load on the video encoders. Absent under MIG."),
    Metric("DCGM_FI_DEV_DEC_UTIL", "gauge", "Percent load on the video decoders. Absent under MIG."),
    Metric("DCGM_FI_DEV_XID_ERRORS", "gauge", "Code of the driver's most recent Xid report."),
    Metric("DCGM_FI_DEV_FB_FREE", "gauge", "MiB of GPU memory still available."),
    Metric("DCGM_FI_DEV_FB_USED", "gauge", "MiB of GPU memory that workloads hold."),
    Metric("DCGM_FI_DEV_FB_RESERVED", "gauge", "MiB of GPU memory that the driver keeps."),
    Metric("DCGM_FI_DEV_NVLINK_BANDWIDTH_TOTAL", "counter", "NVLink traffic summed over every lane."),
    Metric("DCGM_FI_DEV_VGPU_LICENSE_STATUS", "gauge", "Whether the vGPU holds a licence."),
    Metric("DCGM_FI_DEV_UNCORRECTABLE_REMAPPED_ROWS", "counter", "Memory rows replaced after errors past repair."),
    Metric("DCGM_FI_DEV_CORRECTABLE_REMAPPED_ROWS", "counter", "Memory rows replaced after repaired errors."),
    Metric("DCGM_FI_DEV_ROW_REMAP_FAILURE", "gauge", "1 if a memory row could not be replaced."),
    Metric("DCGM_FI_DRIVER_VERSION", "label", "Release of the NVIDIA driver."),
    Metric("DCGM_FI_PROF_GR_ENGINE_ACTIVE", "gauge", "How busy the compute engine is from 0 to 1."),
    Metric("DCGM_FI_PROF_PIPE_TENSOR_ACTIVE", "gauge", "How busy the tensor cores are from 0 to 1."),
    Metric("DCGM_FI_PROF_DRAM_ACTIVE", "gauge", "How busy the memory bus is from 0 to 1."),
    Metric("DCGM_FI_PROF_PCIE_TX_BYTES", "gauge", "Bytes a second that leave over PCIe."),
    Metric("DCGM_FI_PROF_PCIE_RX_BYTES", "gauge", "Bytes a second that arrive over PCIe."),
)

# The console plugin queries 11 fields. The other eight are among the defaults.
DASHBOARD = (
    Metric("DCGM_FI_DEV_POWER_MGMT_LIMIT_MAX", "gauge", "Watts that the power limit can be raised to."),
    Metric("DCGM_FI_DEV_MAX_SM_CLOCK", "gauge", "Top speed of the streaming multiprocessors in MHz."),
    Metric("DCGM_FI_DEV_MAX_MEM_CLOCK", "gauge", "Top speed of the memory in MHz."),
)

# NVML has no utilisation figures for a GPU in MIG mode (NVIDIA/dcgm-exporter, issues 430 and 216).
ABSENT_UNDER_MIG = {
    "DCGM_FI_DEV_GPU_UTIL": "DCGM_FI_PROF_GR_ENGINE_ACTIVE",
    "DCGM_FI_DEV_GPU_UTIL_RATIO": "DCGM_FI_PROF_GR_ENGINE_ACTIVE",
    "DCGM_FI_DEV_MEM_COPY_UTIL": "DCGM_FI_PROF_DRAM_ACTIVE",
    "DCGM_FI_DEV_ENC_UTIL": None,
    "DCGM_FI_DEV_DEC_UTIL": None,
}
"""Each with the field to use instead, if there is one."""
PROFILING_PREFIX = "DCGM_FI_PROF_"

_TEXT_FIELD = r"_(VERSION|VER|NAME|BRAND|SERIAL|UUID|BUSID)$"
_COUNTING_FIELD = r"_(VIOLATION|COUNTER)$|_(ECC|NVLINK)_.*_TOTAL$|_RETIRED_|^DCGM_EXP_.*_COUNT$"


def metric(name: str) -> Metric:
    """Return a field with the type and help that it gets when an inventory gives only its name."""
    if known := next((metric for metric in (*DEFAULTS, *DASHBOARD) if metric.name == name), None):
        return known
    kind = "counter" if re.search(_COUNTING_FIELD, name) else "gauge"
    if re.search(_TEXT_FIELD, name):
        kind = "label"
    return Metric(name, kind, f"DCGM field {name}.")


@functools.cache
def field_names() -> frozenset[str]:
    return _fields()["always"] | recent_field_names()


def recent_field_names() -> frozenset[str]:
    """Return the names that older exporters do not know."""
    return _fields()["recent"]


@functools.cache
def _fields() -> dict[str, frozenset[str]]:
    """Return the names that exporters from 3.3.5 to 4.6.1 accept, old aliases included: `always` or only `recent`.

    Source: NVIDIA/go-dcgm (b7fa3154) and dcgm-exporter (d5e5f510).
    """
    groups = json.loads(Path(__file__).with_name("dcgm_fields.json").read_bytes())
    return {group: frozenset(names) for group, names in groups.items()}
