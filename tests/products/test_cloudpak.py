import json
import re

import pytest

from tests.harness.tools import upstream

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
ADDED = {
    "nodeAffinity": {
        REQUIRED: {
            "nodeSelectorTerms": [{"matchExpressions": [{"key": "gpugen/pool", "operator": "In", "values": ["a"]}]}]
        }
    },
    "tolerations": [{"key": "whole", "operator": "Exists", "effect": "NoSchedule"}],
}
FROM_FILE = """
    pools: {a: {gpu: L4, gpusPerNode: 1, nodes: [n1], taints: [whole:NoSchedule]}}
    cloudPak:
      runtimes: {ours: {baseFile: base.json, displayName: Ours, pools: [a]}}
"""


@pytest.fixture
def derived(overlay):
    def derived(base, inventory=FROM_FILE):
        return overlay(inventory, {"inventories/base.json": json.dumps(base)}).json("runtimes/ours.json")

    return derived


def test_a_runtime_has_a_term_for_each_pool_and_all_their_tolerations(overlay, snapshot):
    rendered = overlay("""
        pools:
          slices: {gpu: A30, gpusPerNode: 1, nodes: [n1], mig: all-1g.6gb}
          whole: {gpu: A30, gpusPerNode: 1, nodes: [n2], taints: [whole=yes:NoSchedule]}
        cloudPak:
          url: https://cpd.example.com/
          credentialsSecret: cpd
          runtimes: {any: {base: jupyter, pools: [whole, slices]}}
    """)
    runtime = rendered.json("runtimes/any.json")
    terms = runtime["nodeAffinity"][REQUIRED]["nodeSelectorTerms"]
    assert [{each["key"]: each["values"] for each in term["matchExpressions"]} for term in terms] == [
        {"gpugen/pool": ["slices"], "nvidia.com/mig.config": ["all-1g.6gb"]},
        {"gpugen/pool": ["whole"]},
    ]
    assert runtime["tolerations"] == ADDED["tolerations"]
    assert rendered.text("cloudpak.json") == snapshot


def test_one_profile_everywhere_needs_no_runtimes(overlay):
    rendered = overlay("pools: {a: {gpu: A30, gpusPerNode: 1, nodes: [n1], mig: all-1g.6gb}}\ncloudPak: {}")
    assert "runtimes" not in rendered


def test_the_file_shape(derived):
    base = {"displayName": "Base", "image": "i", "odd": [1.5, None, {}, [], "é\u2028😀", 10**30]}
    assert derived(base) == base | {"displayName": "Ours"} | ADDED


@pytest.mark.parametrize("wrap", [lambda entity: entity, lambda entity: {"metadata": {"guid": "g"}, "entity": entity}])
def test_the_api_shape_bare_or_wrapped(derived, wrap):
    base = {"name": "base", "display_name": "Base", "built_in": True, "launch_configuration": {"image": "i"}}
    renamed = base | {"name": "ours", "display_name": "Ours"}
    assert derived(wrap(base)) == wrap(renamed | {"launch_configuration": {"image": "i"} | ADDED})
    assert derived(wrap(base), FROM_FILE + "      placement: entity") == wrap(renamed | ADDED)


def test_the_bases_own_affinity_is_narrowed_and_deriving_again_changes_nothing(derived):
    zones = [{"key": "zone", "operator": "In", "values": [zone]} for zone in "xy"]
    old_pin = {"key": "nvidia.com/mig.config", "operator": "In", "values": ["all-1g.5gb"]}
    base = {
        "image": "i",
        "nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [{"matchExpressions": [zone, old_pin]} for zone in zones]}},
        "tolerations": [{"key": "theirs"}],
    }
    result = derived(base)
    pin = {"key": "gpugen/pool", "operator": "In", "values": ["a"]}
    assert result["nodeAffinity"][REQUIRED]["nodeSelectorTerms"] == [
        {"matchExpressions": [zone, pin]} for zone in zones
    ]
    assert result["tolerations"] == [{"key": "theirs"}, *ADDED["tolerations"]]
    assert derived(result) == result


def test_ibms_own_file_keeps_every_field_in_order(derived):
    base = json.loads(re.sub(r"\{\{.*?\}\}", "1", upstream("ibm/jupyter-py37gpu-server.json.tpl").read_text()))
    assert json.dumps(derived(base)) == json.dumps(base | {"displayName": "Ours"} | ADDED)


def test_an_item_of_ibms_list_is_refused_as_it_could_not_start(check):
    item = upstream("ibm/runtime-definition-list-item-cpd47.json").read_bytes()
    [finding] = check(FROM_FILE, {"inventories/base.json": item})
    assert "?include=launch_configuration" in finding.help


def test_the_agent_does_not_upload_the_file_shape(check):
    credentials = "      url: https://cpd\n      credentialsSecret: cpd"
    [finding] = check(FROM_FILE + credentials, {"inventories/base.json": '{"image": "i"}'})
    assert finding.help == "upload runtimes/ours.json by hand as ours-server.json"


@pytest.mark.parametrize(
    ("content", "place", "says"),
    [
        ('{\n"image": "i"\n]', "base.json:3", "not valid JSON"),
        ("<html>Log in</html>", "base.json:1", "not valid JSON"),
        ('{"image": NaN}', "test.yaml:3", "not valid JSON"),
        (b'{"image": "\xe9"}', "test.yaml:3", "not valid JSON"),
        ('{"resources": []}', "test.yaml:3", "not one runtime definition"),
        ("[]", "test.yaml:3", "not one runtime definition"),
        ('{"image": "i", "tolerations": {"key": "k"}}', "test.yaml:3", "not in the Kubernetes shape"),
    ],
)
def test_a_base_file_that_will_not_do(check, content, place, says):
    [finding] = check(FROM_FILE, {"inventories/base.json": content})
    assert (finding.rule, f"{finding.file}:{finding.line}") == ("invalid-base-file", f"inventories/{place}")
    assert says in finding.message
