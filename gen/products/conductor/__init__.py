"""IBM Spectrum Conductor: service profiles with GPUs. They are not Kubernetes objects; `egosh` applies them."""

from ...inventory.schema import named, number, section, text, typed
from ...model.products import Product

PRODUCT = Product(
    key="conductor",
    schema=section(
        "IBM Spectrum Conductor.",
        services=named(
            "Service profiles to give GPUs, by service name.",
            section(
                "",
                "baseFile",
                baseFile=text("The profile, as written by `egosh service view NAME -p`."),
                gpusPerInstance=number("GPUs for each service instance.", default=1),
                exclusive=typed("boolean", "Whether the GPUs are in exclusive mode.", default=False),
            ),
        ),
    ),
    described_keys=("services",),
)
