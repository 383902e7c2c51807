"""IBM's scheduling service: pack GPU pods onto few nodes."""

from ...agent.tasks.preference import SCHEDULER
from ...core.refs import Ref
from ...schema import namespace, section, text, word
from ..product import Product

PRODUCT = Product(
    key="scheduler",
    schema=section(
        "IBM's scheduling service. `{}` turns bin packing on.",
        namespace=namespace("Where it runs; `oc get scheduling -A` tells.", default="ibm-cpd-scheduler"),
        nodePreference=word("The tie-breaker between nodes. Passed on as given.", default="MoreGPURequest"),
        baseFile=text(
            "An export of its ConfigMap, to render whole for Argo CD to own. Without it, one line is edited."
        ),
    )
    | {"x-blank": "write `scheduler: {}` to turn bin packing on, or remove the key"},
    reads=(Ref.config_map(SCHEDULER, ""), Ref("apps/v1", "Deployment", "deployments", SCHEDULER)),
)
