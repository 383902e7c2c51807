"""IBM's scheduling service: pack GPU pods onto few nodes."""

from ...agent.tasks.preference import SCHEDULER
from ...core.kube.documents import Ref
from ...inventory.schema import namespace, section, text, word
from ...model.products import Product

PRODUCT = Product(
    key="scheduler",
    schema=section(
        "IBM's scheduling service. `{}` turns bin packing on.",
        namespace=namespace("Where it runs; see `oc get scheduling -A`.", default="ibm-cpd-scheduler"),
        nodePreference=word("The tie-breaker between nodes. Passed on as given.", default="MoreGPURequest"),
        baseFile=text(
            "An export of its ConfigMap, which Argo CD then owns. Without it, the agent edits one line in place."
        ),
    )
    | {"x-blank": "write `scheduler: {}` to turn bin packing on, or remove the key"},
    agent_keys=(("scheduler",),),
    reads=(Ref.config_map(SCHEDULER, ""), Ref("apps/v1", "Deployment", "deployments", SCHEDULER)),
    described_keys=("namespace", "nodePreference", "baseFile"),
)
