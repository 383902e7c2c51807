"""The DCGM lists against the exporter's and the console plugin's own."""

import pytest

from gen.model.hardware import dcgm
from tests.harness.tools import upstream


def types_in(name):
    lines = [line for line in upstream(f"nvidia/{name}").read_text().splitlines() if line.startswith("DCGM")]
    return dict(tuple(field.strip() for field in line.split(",")[:2]) for line in lines)


def test_the_defaults_are_the_exporters():
    assert {metric.name: metric.type for metric in dcgm.DEFAULTS} == types_in("dcp-metrics-included.csv")


def test_the_dashboard_adds_what_the_plugin_queries_beyond_them():
    needed = types_in("console-plugin-required-metrics.csv").items() - types_in("dcp-metrics-included.csv").items()
    assert {(metric.name, metric.type) for metric in dcgm.DASHBOARD} == needed


def test_the_known_fields_are_those_of_the_releases():
    releases = ("dcgm-fields.txt", "dcgm-fields-4.5.3.txt", "dcgm-fields-portable.txt")
    listed = {name for each in releases for name in upstream(f"nvidia/{each}").read_text().split()}
    assert dcgm.field_names() == listed - {"DCGM_FI_UNKNOWN"}  # the id of no field


def test_the_recent_fields_are_those_that_some_release_lacks():
    portable = upstream("nvidia/dcgm-fields-portable.txt").read_text().split()
    assert dcgm.recent_field_names() == dcgm.field_names().difference(portable)


@pytest.mark.parametrize(
    ("name", "kind"),
    [("DCGM_FI_DEV_FB_TOTAL", "gauge"), ("DCGM_FI_DEV_ECC_DBE_VOL_TOTAL", "counter"), ("DCGM_FI_DEV_SERIAL", "label")],
)
def test_a_bare_name_gets_a_fitting_type(name, kind):
    assert dcgm.metric(name).type == kind
