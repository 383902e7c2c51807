"""AMD's GPU operator: Device Config Manager profiles, and the DeviceConfig that points at them."""

from ...core.vendors import AMD
from ...inventory import helm
from ...inventory.schema import choice, list_of, namespace, number, object_name, section, text, word
from ...model.products import Product, Shared
from ...text import limits

PRODUCT = Product(
    key="amd",
    schema=section(
        "AMD's GPU operator.",
        namespace=namespace("Where it runs.", default="openshift-amd-gpu"),
        deviceConfig=object_name("Its DeviceConfig.", default="default"),
        resourceNaming=choice(
            "How partitions are advertised. If absent, `single` is assumed and checked, but never written.",
            ["single", "mixed"],
        ),
        configManagerImage=word(
            "Device Config Manager's image, set only where the DeviceConfig names none.",
            default="docker.io/rocm/device-config-manager:v1.5.1",
        ),
        helm=helm.schema(
            "amd",
            operandTolerations=helm.toleration_list(
                "Those of the pods other than the driver's, if they differ. `tolerations` is then the driver's alone."
            ),
        ),
    ),
    pool_keys={
        "partition": list_of(
            "AMD partition: a pair such as `CPX/NPS4` for every GPU, or a list of pairs with counts, in GPU order.",
            section(
                "",
                "count mode",
                count=number("How many GPUs.", maximum=limits.GPUS_PER_NODE) | {"x-rule": "invalid-partition"},
                mode=text("A compute and a memory mode, such as `CPX/NPS1`."),
            ),
            type=["string", "array"],
        ),
    },
    shared=(
        Shared(
            "deviceConfig",
            AMD.operator("", ""),
            lambda cluster: {"deviceconfig": (cluster.amd.device_config, cluster.amd.namespace)},
            "Install AMD's GPU operator, or set amd.namespace and amd.deviceConfig.",
        ),
    ),
)
