"""IBM Cloud Pak for Data: runtime definitions that send a user's notebook to the right pool."""

from ...inventory.schema import choice, list_of, named, number, object_name, section, text
from ...model.products import Product

_RUNTIME = section(
    "A custom runtime definition. Its `nodeAffinity` and `tolerations` are derived from its pools.",
    "pools",
    base=text("The definition on the cluster to start from, such as `jupyter-231n-pygpu`."),
    baseFile=text("In place of `base`: a downloaded definition (JSON), in the file shape or the API shape."),
    displayName=text("What users see. Default: the runtime's name.", maxLength=300),
    pools=list_of("The pools that its pods run on.", text(""), minItems=1),
    maxGpus=number("The most GPUs that a user should ask for. Only the checks use it.", default=1),
)

PRODUCT = Product(
    key="cloudPak",
    schema=section(
        "IBM Cloud Pak for Data (Software Hub).",
        url=text(
            "Its route. With `credentialsSecret`, the agent uploads the runtimes.",
            r"https://[A-Za-z0-9.-]+(:[0-9]{1,5})?/?",
            "https:// and a host, with no path or credentials",
        ),
        credentialsSecret=object_name(
            "Your Secret in the agent's namespace, with the keys `username`, `apiKey` and optionally `ca.crt`."
        ),
        placement=choice(
            "Where `nodeAffinity` and `tolerations` go in an API-shape definition. IBM does not say; the default is "
            "inferred from the other pod settings.",
            ["launch_configuration", "entity"],
            default="launch_configuration",
        ),
        runtimes=named("Custom runtime definitions, by name.", _RUNTIME),
    ),
    waiver_keys=("runtime",),
    agent_keys=(("cloudPak", "credentialsSecret"),),
    listing="runtimes",
    described_keys=("runtimes",),
)
