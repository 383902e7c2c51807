"""What holds for any inventory. `pytest --hypothesis-profile thorough` searches for longer."""

import copy
import json
import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gen.inventory import schema
from gen.inventory import schema as schemas
from gen.model.hardware import catalog
from gen.products import PRODUCTS
from tests.harness.tools import CHECKOUT
from tests.overlay import Overlay, documents

# Words that some YAML reader takes for a boolean, a number, a date or nothing.
TRAPS = ["true", "no", "on", "y", "null", "010", "0x1f", "0o7", "123", "1e3"]
namespaces = st.sampled_from(TRAPS) | st.from_regex(r"[a-z][a-z0-9-]{0,8}[a-z0-9]", fullmatch=True)
names = st.sampled_from([*TRAPS, "1.10", "1_000", "2026-01-01"]) | st.from_regex(schema.NAME, fullmatch=True)
texts = st.sampled_from(["{{ x }}", "$(x)", "a: b #c", "<&>", "\u2028", "\t\r\n", "😀"]) | st.text(
    st.characters(exclude_categories=["Cc", "Cs", "Cn"]), min_size=1, max_size=20
)
label_keys = names | names.map("example.com/{}".format)


@st.composite
def pools(draw):
    model = draw(st.sampled_from(list(catalog.builtin())))
    taints = draw(st.dictionaries(label_keys, st.tuples(names, st.sampled_from(schema.EFFECTS)), max_size=2))
    pool = {
        "gpu": model.name,
        "gpusPerNode": draw(st.integers(1, 8)),
        "labels": draw(st.dictionaries(label_keys, names | st.just(""), max_size=3)),
        "taints": [{"key": key, "value": value, "effect": effect} for key, (value, effect) in sorted(taints.items())],
    }
    if model.mig:
        mixes = st.sampled_from([mix.slices for mix in model.mig.stock.values()])
        per_gpu = mixes.map(lambda slices: [{"devices": [0], "slices": slices}])
        pool["mig"] = draw(st.sampled_from([name for name in model.mig.stock if name != "all-enabled"]) | per_gpu)
    if model.partitions:
        pool["partition"] = draw(st.sampled_from([str(mode) for mode in model.partitions if mode.known_to_dcm]))
    if model.vendor == "nvidia":
        pool["timeSlicing"] = draw(st.integers(1, 4))
    return pool


@st.composite
def inventories(draw):
    by_name = dict(draw(st.lists(st.tuples(names, pools()), min_size=1, max_size=3, unique_by=lambda p: p[0].lower())))
    for pool, node in zip(by_name.values(), draw(st.permutations(TRAPS)), strict=False):
        pool["nodes"] = [node]
    runtime = {"base": "the base", "displayName": draw(texts), "pools": list(by_name)[:1]}
    return {
        "version": 1,
        "openshift": "4.20",
        "pools": by_name,
        "nvidia": {"migStrategy": "mixed", "namespace": draw(namespaces), "clusterPolicy": draw(namespaces)},
        "amd": {"namespace": draw(namespaces), "deviceConfig": draw(namespaces)},
        "agent": {"namespace": draw(namespaces)},
        "scheduler": {"namespace": draw(namespaces)},
        "monitoring": {"dashboard": draw(st.booleans())},
        "cloudPak": {"url": "https://cpd", "credentialsSecret": draw(namespaces), "runtimes": {draw(names): runtime}},
        "allow": [{"rule": "runtime-unschedulable", "reason": "Any pool will do."}],
    }


@pytest.mark.slow
@settings(max_examples=settings().max_examples // 2)
@given(inventories())
def test_a_valid_inventory_builds_with_its_strings_unchanged(write, gpugen, workdir, inventory):
    write({"inventories/test.yaml": json.dumps(inventory)})
    result = gpugen("render")
    assert result.exit_code == 0, result.stderr

    objects = Overlay(workdir / "overlays/test").build()
    plan = objects["ConfigMap", "gpugen-plan"]
    for name, pool in inventory["pools"].items():
        planned = json.loads(plan["data"][f"nodes.{name}.json"])
        assert (planned["nodes"], planned["taints"]) == (pool["nodes"], pool["taints"])
        assert planned["labels"].items() >= {"gpugen/pool": name, **pool["labels"]}.items()
    [(name, runtime)] = inventory["cloudPak"]["runtimes"].items()
    assert json.loads(plan["data"]["cloudpak.json"])["runtimes"][name]["displayName"] == runtime["displayName"]
    for own in (plan, objects["ConfigMap", "gpugen-agent"], objects["Deployment", "gpugen-agent"]):
        assert own["metadata"]["namespace"] == inventory["agent"]["namespace"]
    assert objects["Role", "gpugen-agent-scheduler"]["metadata"]["namespace"] == inventory["scheduler"]["namespace"]


def places(data):
    """Each container with each of its keys or indexes."""
    for key in data if isinstance(data, dict) else range(len(data)) if isinstance(data, list) else ():
        yield data, key
        yield from places(data[key])


def keys_of(section):
    yield from section.get("properties", ())
    for inner in (*section.get("properties", {}).values(), section.get("items"), section.get("additionalProperties")):
        yield from keys_of(inner) if inner else ()


keys = st.sampled_from(sorted(set(keys_of(schemas.of(PRODUCTS)))))
words = st.sampled_from(["", "all-enabled", "all-balanced", "CPX/NPS1", "MI300X", "T4", "mixed", "a:NoExecute", "."])
values = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 9) | words | texts,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(keys | words, inner, max_size=2),
    max_leaves=4,
)
examples = st.sampled_from(sorted((CHECKOUT / "inventories").glob("*.yaml")))


def assert_findings_or_an_overlay(write, gpugen, workdir, content):
    shutil.copytree(CHECKOUT / "inventories", workdir / "inventories", dirs_exist_ok=True)
    write({"inventories/test.yaml": content})
    result = gpugen("render", "inventories/test.yaml")
    assert result.exit_code == ("error[" in result.stderr), result.stderr


@settings(max_examples=settings().max_examples * 2)
@given(examples, st.data())
def test_a_changed_value_never_gives_a_traceback(write, gpugen, workdir, example, data):
    [inventory] = documents(example.read_text())
    for _ in range(data.draw(st.integers(1, 3))):
        everywhere = list(places(inventory))
        container, key = everywhere[data.draw(st.integers(0, len(everywhere) - 1))]
        borrowed = st.sampled_from([copy.deepcopy(other[index]) for other, index in everywhere])
        if isinstance(container, dict):
            key = data.draw(st.just(key) | keys)
        container[key] = data.draw(values | borrowed)
    assert_findings_or_an_overlay(write, gpugen, workdir, json.dumps(inventory))


@settings(max_examples=settings().max_examples * 2)
@given(examples, st.data())
def test_a_slip_of_the_keyboard_never_gives_a_traceback(write, gpugen, workdir, example, data):
    content = example.read_bytes()
    typed = st.sampled_from([b"", b"  ", b"<<: ", b"- ", b"? ", b"---\n", *(bytes([c]) for c in b"\n\t:[]{}*&!|'\"%#")])
    for _ in range(data.draw(st.integers(1, 3))):
        start = data.draw(st.integers(0, len(content)))
        end = start + data.draw(st.integers(0, 8))
        content = content[:start] + data.draw(typed | st.binary(max_size=2)) + content[end:]
    assert_findings_or_an_overlay(write, gpugen, workdir, content)
