"""ResourceQuotas that give a namespace its share of the pools, and the policy that keeps its pods in those pools."""

from ...core.kube.documents import Ref
from ...inventory.schema import QUALIFIED, amount, named, namespace, object_name, section, shares, text, typed
from ...model.products import EVERY_KEY, Kind, Product

QUOTA = Kind("", "ResourceQuota", resource="resourcequotas")
_ADMISSION = "admissionregistration.k8s.io"
POLICY = Kind(_ADMISSION, "ValidatingAdmissionPolicy", is_namespaced=False, resource="validatingadmissionpolicies")
BINDING = Kind(
    _ADMISSION, "ValidatingAdmissionPolicyBinding", is_namespaced=False, resource="validatingadmissionpolicybindings"
)
DEVICE_CLASSES = Ref("resource.k8s.io/", "DeviceClass", "deviceclasses", "")

# What the API server accepts without a domain.
_STANDARD = (
    r"((requests|limits)\.)?(cpu|memory|ephemeral-storage)|requests\.storage|(requests\.)?hugepages-[0-9]+[KMG]i|pods"
    r"|configmaps|secrets|services(\.nodeports|\.loadbalancers)?|persistentvolumeclaims|replicationcontrollers"
    r"|resourcequotas"
)

_QUOTA = section(
    "The ResourceQuota of one namespace, which must exist.",
    "pools",
    pools=shares("What its pods may request from each pool (`{}` allows no GPUs)"),
    anyPool=typed(
        "boolean", "Count by resource name alone: its pods may use any pool, and need no selector.", default=False
    ),
    cpu=amount("The CPU that its pods may request. Each pod must then request some."),
    memory=amount("The memory that its pods may request. Each pod must then request some."),
    hard=named("Other entries of the ResourceQuota, such as `pods: 50`.", amount(""), maxProperties=100)
    | {
        "propertyNames": text("", f"{_STANDARD}|{QUALIFIED}", "a name such as pods or requests.rdma/ib", "invalid-name")
    },
    name=object_name("The ResourceQuota's name.", default="gpugen"),
    description=text("What it is for.", maxLength=1000),
)

PRODUCT = Product(
    key="quotas",
    schema=named("GPU quotas, by namespace.", _QUOTA, maxProperties=2000) | {"propertyNames": namespace("")},
    waiver_keys=("quota",),
    listing="quotas",
    described_keys=EVERY_KEY,
    owns=(QUOTA, POLICY, BINDING),
    reads=(DEVICE_CLASSES,),
)
