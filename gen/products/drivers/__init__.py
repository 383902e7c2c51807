"""A version of NVIDIA's driver for each pool, through the operator's NVIDIADriver objects."""

from ...core.kube.drivers import VERSION
from ...inventory.schema import text
from ...model.products import Kind, Product

NVIDIA_DRIVER = Kind("nvidia.com", "NVIDIADriver", is_namespaced=False, resource="nvidiadrivers", is_kept=True)

PRODUCT = Product(
    key="driver",
    schema={},
    pool_keys={
        "driver": text(
            "The version of NVIDIA's driver. A change drains the pool. Default: whatever the operator installs.",
            VERSION,
            "a whole version such as 580.105.08, as in the tags of NVIDIA's driver image",
            "invalid-driver",
            type=["string", "number"],
        )
    },
    described_keys=("driver",),
    owns=(NVIDIA_DRIVER,),
)
