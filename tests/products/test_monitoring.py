import csv

import pytest

from tests.overlay import documents

PLUGIN = "console-plugin-nvidia-gpu"


@pytest.mark.parametrize(
    ("release", "tag", "api"),
    [
        ("4.11", "release-0.2.4", "v1alpha1"),
        ("4.12", "release-0.2.6", "v1"),
        ("4.18.33", "release-0.2.6", "v1"),
        ("4.19", "release-0.3.0", "v1"),
        ("4.20", "release-0.3.0", "v1"),
    ],
)
def test_the_console_plugin_suits_the_release(overlay, release, tag, api):
    rendered = overlay(f"openshift: {release}\npools: {{}}\nmonitoring: {{dashboard: true}}")
    [container] = rendered.object("console-plugin.yaml", "Deployment")["spec"]["template"]["spec"]["containers"]
    assert container["image"] == f"quay.io/edge-infrastructure/{PLUGIN}:{tag}"
    plugin = rendered.object("console-plugin.yaml", "ConsolePlugin")
    assert plugin["apiVersion"] == f"console.openshift.io/{api}"
    backend = plugin["spec"]["backend"] if api == "v1" else plugin["spec"]
    assert backend["service"] == {"name": PLUGIN, "namespace": "nvidia-gpu-operator", "port": 9443, "basePath": "/"}
    assert rendered.spec("patches/console.json") == {"plugins": [PLUGIN]}


def test_the_plugins_service_and_deployment_find_its_pods_by_the_charts_label(overlay):
    rendered = overlay("openshift: 4.20\npools: {}\nmonitoring: {dashboard: true}")
    service, deployment, plugin = (
        rendered.object("console-plugin.yaml", kind) for kind in ("Service", "Deployment", "ConsolePlugin")
    )
    label = {"app.kubernetes.io/name": PLUGIN}
    assert service["spec"]["selector"] == deployment["spec"]["selector"]["matchLabels"] == label
    for labelled in (service, deployment, deployment["spec"]["template"], plugin):
        assert label.items() <= labelled["metadata"]["labels"].items()


def test_the_metrics_are_the_defaults_the_dashboards_and_the_users(overlay):
    rendered = overlay("""
        openshift: 4.20
        pools: {}
        monitoring:
          dashboard: true
          metrics:
            - DCGM_FI_DEV_FB_TOTAL
            - {name: DCGM_FI_DEV_GPU_TEMP, help: "Wärme: #1"}
    """)
    text = rendered.object("dcgm-metrics.yaml", "ConfigMap")["data"]["dcgm-metrics.csv"]
    rows = list(csv.reader(text.splitlines(), skipinitialspace=True))
    assert {len(row) for row in rows} == {3}
    assert len(rows) == len({row[0] for row in rows}) == 26 + 3 + 1
    assert ["DCGM_FI_DEV_GPU_TEMP", "gauge", "Wärme: #1"] in rows


def test_an_edit_renames_the_config_map_as_its_mount_never_refreshes(overlay):
    names = set()
    for metric in ("DCGM_FI_DEV_FB_TOTAL", "DCGM_FI_DEV_SERIAL"):
        rendered = overlay(f"pools: {{}}\nmonitoring: {{metrics: [{metric}]}}")
        name = rendered.object("dcgm-metrics.yaml", "ConfigMap")["metadata"]["name"]
        assert rendered.spec("patches/clusterpolicy.json") == {"dcgmExporter": {"config": {"name": name}}}
        assert "console-plugin.yaml" not in rendered
        names.add(name)
    assert len(names) == 2


def test_a_backslash_in_a_help_text_is_escaped_for_prometheus_and_imported_as_typed(overlay, gpugen):
    rendered = overlay(r"""
        pools: {}
        monitoring: {metrics: [{name: DCGM_FI_DEV_FB_TOTAL, help: 'See C:\gpu\notes\'}]}
    """)
    text = rendered.object("dcgm-metrics.yaml", "ConfigMap")["data"]["dcgm-metrics.csv"]
    assert r"DCGM_FI_DEV_FB_TOTAL, gauge, See C:\\gpu\\notes\\" in text.splitlines()
    [imported] = documents(gpugen("import", "overlays/test/dcgm-metrics.yaml").stdout)
    assert imported["monitoring"]["metrics"] == [{"name": "DCGM_FI_DEV_FB_TOTAL", "help": "See C:\\gpu\\notes\\"}]
