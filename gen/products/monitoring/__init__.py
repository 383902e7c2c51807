"""The DCGM exporter's metrics, the OpenShift console plugin that draws them, and alerts."""

from ...core.kube.documents import Ref
from ...inventory.schema import NAME, NAME_FORM, choice, list_of, section, text, typed
from ...model.hardware.dcgm import TYPES
from ...model.products import Kind, Product, Shared

PLUGIN = "console-plugin-nvidia-gpu"

PRODUCT = Product(
    key="monitoring",
    schema=section(
        "Alerts, and NVIDIA's DCGM exporter.",
        alerts=section(
            "Alert on the agent, rollouts and missing GPUs: `true`, or a mapping.",
            labels=typed("object", "Labels by which your Prometheus selects rules.", maxProperties=20)
            | {"additionalProperties": {"type": ["string", "number", "boolean"]}},
            nodeLabels=typed("boolean", "kube-state-metrics exports the pools' labels. Default: on OpenShift, true."),
            severity=text("The alerts' `severity` label.", NAME, NAME_FORM, default="warning"),
        )
        | {"type": ["boolean", "object"], "x-blank": "write `alerts: true`"},
        dashboard=typed("boolean", "Install the OpenShift console plugin and export its metrics.", default=False),
        metrics=list_of(
            "Fields to export besides the exporter's defaults: a name, or `{name, type, help}`.",
            section(
                "",
                "name",
                name=text("The DCGM field."),
                type=choice("The Prometheus type. Default: by the name.", list(TYPES)) | {"x-rule": "invalid-metric"},
                help=text("The help text, without commas or double quotes.", maxLength=300),
            )
            | {"type": ["string", "object"]},
            maxItems=500,
        ),
    ),
    agent_keys=(("monitoring", "alerts"),),
    described_keys=("dashboard", "metrics", "alerts"),
    owns=(
        Kind("", "Service"),
        Kind("apps", "Deployment"),
        Kind("apps", "ReplicaSet"),
        Kind("console.openshift.io", "ConsolePlugin", is_namespaced=False),
        Kind("monitoring.coreos.com", "PrometheusRule"),
        Kind("monitoring.openshift.io", "AlertingRule"),
    ),
    shared=(
        Shared(
            "console",
            Ref("operator.openshift.io/v1", "Console", "consoles", ""),
            lambda _: {"console": ("cluster", "")},
            "The dashboard needs OpenShift's console.",
        ),
    ),
    reads=(Ref("console.openshift.io/v1", "ConsolePlugin", "consoleplugins", PLUGIN),),
)
