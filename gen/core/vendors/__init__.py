"""What differs between NVIDIA's and AMD's GPU operators. `Vendor.read` says what is on a node."""

from .amd import AMD, DCM
from .nvidia import DRIVERS, MIG, NVIDIA, SHARING, is_mps
from .vendor import ConfigFile, Gpus, Vendor

__all__ = ["AMD", "DCM", "DRIVERS", "MIG", "NVIDIA", "SHARING", "ConfigFile", "Gpus", "Vendor", "is_mps"]

VENDORS: dict[str, Vendor] = {vendor.name: vendor for vendor in (NVIDIA, AMD)}
CONFIG_FILES = (MIG, SHARING, DCM)
