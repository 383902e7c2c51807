"""Dumps as tools write them and as people save them."""

import io
import json
import os
import resource
import subprocess
import sys
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from ruamel.yaml import YAML

from gen.core.kube.nodes import Node
from gen.core.kube.pods import Pod, arriving
from gen.core.kube.taints import DCM_TAINT
from gen.observe import shapes
from gen.observe.documents import BadInput
from gen.observe.dump import manifests, opened
from gen.observe.workloads import Workload
from gen.text import limits
from tests.live.manifests import amd_node, cluster_policy, dcm_file, device_config, dump, mig_file, nvidia_node
from tests.live.pods import container, pod

NODES = [
    nvidia_node("a", layout=[{"3g.40gb": 1}] * 2, config="team", labels={"build": "010"}, taints=["x=y:NoSchedule"]),
    amd_node("b", ["CPX/NPS4"] * 8, profile="cpx"),
]
OTHERS = [
    cluster_policy(migManager={"config": {"name": "custom-mig"}}),
    device_config(configManager={"config": {"name": "dcm-profiles"}}),
    mig_file({"team": [("all", {"3g.40gb": 1})]}),
    dcm_file({"cpx": [("CPX/NPS4", 8)]}),
]
CLEAN = dump(*NODES, *OTHERS)


def as_yaml(*documents):
    stream = io.StringIO()
    YAML().dump_all(documents, stream)
    return stream.getvalue()


BARE_NODES = [{key: value for key, value in node.items() if key not in ("kind", "apiVersion")} for node in NODES]
SHAPES = {
    "a List in JSON": CLEAN,
    "a List in YAML": as_yaml(json.loads(CLEAN)),
    "YAML documents": "---\n# saved by hand\n" + as_yaml(*NODES, *OTHERS) + "---\n",
    "unquoted numbers": as_yaml(*NODES, *OTHERS).replace("'", "", as_yaml(*NODES).count("'")),
    "JSON appended to JSON": dump(*NODES) + dump(*OTHERS),
    "an array from jq": json.dumps([*NODES, *OTHERS]),
    "the API's own list": json.dumps({"apiVersion": "v1", "kind": "NodeList", "items": BARE_NODES}) + dump(*OTHERS),
    "one object after another": "".join(map(json.dumps, [*NODES, *OTHERS])),
    "a list and then objects": dump(*NODES) + "\n".join(map(json.dumps, OTHERS)),
    "lists in an array": f"[{dump(*NODES)}, {dump(*OTHERS)}]",
    "JSON joined as YAML is": f"{dump(*NODES)}\n---\n{dump(*OTHERS)}\n---\n",
    "files joined with their marks": f"{dump(*NODES)}\ufeff{dump(*OTHERS)}",
    "the same dump twice": CLEAN + CLEAN,
    "anchors": as_yaml(*OTHERS)
    + f"---\nx: &a {json.dumps(NODES[0])}\nkind: List\nitems: [{{<<: *a}}, {json.dumps(NODES[1])}]",
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_every_shape_gives_the_same_inventory(gpugen, write, shape, encoding, newline):
    write({"dump": SHAPES[shape].replace("\n", newline).encode(encoding)})
    result = gpugen("import", "dump")

    assert result.stdout == gpugen("import", "-", input=CLEAN).stdout
    assert 'labels: {build: "010"}' in result.stdout


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "dump is empty"),
        (CLEAN[:200], "dump:10: the JSON is cut short"),
        ('{"kind": "List",\n "items": [,]}', "dump:2: this is not valid JSON"),
        ('{"kind": "List",\n "items": [],\n}', "a comma comes before a closing bracket"),
        ("// saved today\n" + CLEAN, "dump:1: this is neither JSON nor valid YAML"),
        (f"```json\n{CLEAN}```\n", "Remove the lines of backticks"),
        ("kind:\xa0List\nitems: []\n", "Replace the no-break space"),
        ("NAME STATUS\ngpu-1 Ready\n", "is not a Kubernetes object"),
        ("kind: Node\nmetadata: [\n", "dump:3: this is neither JSON nor valid YAML"),
        ("kind: List\nitems: []\nkind: List\n", "dump:3: 'kind' is set twice. Put a line `---`"),
        ("kind: Node\nmetadata:\n  name: a\n  labels: [x]\n", "dump:3: metadata.labels should be a mapping"),
        ("kind: Node\nmetadata: {name: 'a[1-9]'}\n", "is not a valid node name"),
        (dump(nvidia_node("a", resources={"nvidia.com/gpu": "many"})), "allocatable.nvidia.com/gpu should be a whole"),
        (dump(nvidia_node("a"), nvidia_node("a", "T4")), "items[1] is a second, different Node a"),
        (b"kind: Node\n# caf\xe9\n", "dump:2: this is not text in UTF-8 or UTF-16"),
        ('{"a": ' * 100_000, "nest more than 200 deep"),
        ("a: " + "[" * 100_000, "nest more than 200 deep"),
        (BOMB, "aliases expand to more than 1,000,000 values"),
        ("kind: node\nmetadata: {name: a}\n", "dump:1: kind is 'node', which Kubernetes does not spell that way"),
        (dump(nvidia_node("a"), {}) + "}", "dump: items[1] is not a Kubernetes object"),
        (CLEAN + "{}}", "dump: this document is not a Kubernetes object"),
        (dump({"kind": "node"}) + "}", "dump: items[0].kind is 'node'"),
        (dump({"kind": "Node", "metadata": 1}) + "}", "dump: items[0].metadata should be a mapping"),
        (dump({"kind": "Node"}) + "}", "dump: items[0].metadata.name is missing"),
        (dump({"kind": "Pod", "metadata": {}}) + "}", "dump: items[0].metadata.name is missing"),
        (dump({"metadata": {}}) + "}", "dump: items[0] is not a Kubernetes object"),
        (dump({"kind": "Configmap"}), "dump: items[0].kind is 'Configmap'"),
        ('{"kind": "List", "items": 1}', "dump: items should be a list"),
        (b'{"kind": "List",\n"items": [{"kind": "caf\xe9"}]}', "dump:2: this is not text in UTF-8"),
        ("a: &a [*a]", "refers to no anchor"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_dump_is_refused_with_its_place(gpugen, write, content, message):
    write({"dump": content})
    result = gpugen("import", "dump")

    assert (result.exit_code, result.stdout) == (1, "")
    assert message in result.stderr


@pytest.mark.parametrize("word", ["true", "True", "TRUE", "yes"])
def test_a_flag_is_read_as_kubectl_reads_it(gpugen, write, word):
    text = as_yaml(NODES[1], device_config(configManager={"enable": True}))
    write({"dump": text.replace("enable: true", f"enable: {word}")})
    write({"lab.yaml": "version: 1\npools: {p: {gpu: MI300X, gpusPerNode: 8, nodes: [b], partition: CPX/NPS4}}"})

    found = gpugen("verify", "lab.yaml", "--from", "dump").stdout

    assert "spec.configManager.config.name" in found
    assert "spec.configManager.enable" not in found


def test_a_huge_file_is_refused_unread(gpugen, write):
    write({"dump": b""})
    os.truncate("dump", limits.DUMP_BYTES + 1)

    assert "dump is larger than 1,024 MiB" in gpugen("import", "dump").stderr


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
@pytest.mark.parametrize(
    ("item", "size", "message"),
    [
        ("{}", 0, "dump: items[0] is not a Kubernetes object"),
        ('{"kind":"Node"}', 0, "dump: items[0].metadata.name is missing"),
        ("", 600_000_000, "not enough memory to read dump"),
    ],
)
def test_a_large_dump_is_refused_in_one_line_where_memory_is_short(workdir, write, item, size, message):
    write({"dump": '{"kind": "List", "items": [' + f"{item}," * 10_000_000 + "{}]}"})
    if size:
        os.truncate("dump", size)

    done = subprocess.run(
        [sys.executable, "-m", "gen", "import", "dump"],
        capture_output=True,
        text=True,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (500_000 * 1024,) * 2),
    )

    (line,) = done.stderr.splitlines()
    assert (done.returncode, message in line) == (1, True)


@pytest.mark.parametrize("arguments", [["absent.json"], ["-", "--context", "lab"]])
def test_wrong_usage(gpugen, arguments):
    assert gpugen("import", *arguments, input=CLEAN).exit_code == 2


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


JUNK = st.sampled_from([None, "", "0", "-1", "7", "9" * 30, "a b\n", "mixed", True, 1.5, [], ["x"], {}, {"x": []}])


@given(st.data())
def test_no_damage_to_a_dump_gives_a_traceback(gpugen, write, data):
    damaged = json.loads(CLEAN)
    for parent, key in data.draw(st.lists(st.sampled_from(list(places(damaged))), min_size=1, max_size=3)):
        parent[key] = data.draw(JUNK)
    write({"dump": json.dumps(damaged), "lab.yaml": gpugen("import", "-", input=CLEAN).stdout})

    assert gpugen("import", "dump").exit_code in (0, 1)
    assert gpugen("verify", "lab.yaml", "--from", "dump").exit_code in (0, 1)


@pytest.mark.parametrize(
    ("index", "spec", "field"),
    [
        (2, {"driver": "on"}, "spec.driver"),
        (2, {"daemonsets": {"tolerations": "team"}}, "spec.daemonsets.tolerations"),
        (3, {"driver": {"tolerations": ["team"]}}, "spec.driver.tolerations"),
    ],
)
def test_an_operators_misshapen_field_is_named_even_if_nothing_edits_it(gpugen, write, index, spec, field):
    damaged = json.loads(CLEAN)
    damaged["items"][index]["spec"] |= spec
    pools = {
        "a": {"gpu": "T4", "nodes": ["a"], "gpusPerNode": 1},
        "b": {"gpu": "MI300X", "nodes": ["b"], "gpusPerNode": 8},
    }
    write({"dump": json.dumps(damaged), "lab.yaml": json.dumps({"version": 1, "pools": pools})})

    result = gpugen("verify", "lab.yaml", "--from", "dump")

    assert (result.exit_code, field in result.stderr) == (1, True)


DRIVER = pod(
    "operator/driver",
    "a",
    owner="DaemonSet driver",
    labels={"app.kubernetes.io/component": "nvidia-driver", "build": "7"},
    priority=-10,
)
DRIVER["status"]["containerStatuses"] = [{"name": "main", "image": "driver", "ready": False, "restartCount": 3}]
PENDING = pod(
    "trainer",
    owner="Job train",
    initContainers=[
        container({"nvidia.com/gpu": 2}, restartPolicy="Always"),
        container({}, env=[{"name": "AMD_VISIBLE_DEVICES", "valueFrom": {"fieldRef": {"fieldPath": "x"}}}]),
    ],
    tolerations=[
        {"key": "amd-dcm", "operator": "Exists", "tolerationSeconds": 0},
        {"key": "node.kubernetes.io/unreachable", "operator": "Exists", "tolerationSeconds": 2**63 - 1},
    ],
    resourceClaims=[{"name": "gpu", "source": {"resourceClaimTemplateName": "one"}}],  # as up to Kubernetes 1.30
    volumes=[{"name": "scratch", "ephemeral": {}}],
    affinity={"nodeAffinity": {shapes.REQUIRED_AFFINITY: {"nodeSelectorTerms": [{"matchFields": []}]}}},
)
SETTINGS = SimpleNamespace(awaited_labels={"build"}, vendors_in=lambda name: ["nvidia"] if name == "operator" else [])


def readings(obj):
    volumes = {("lab", "trainer-scratch"): SimpleNamespace(node="a", is_provisioned=False)}
    read = Pod.from_json(obj, SETTINGS, {})
    return read, read.tolerates([DCM_TAINT]), arriving(obj, SETTINGS, {}, lambda: volumes), Workload.from_json(obj)


def only_pod(text):
    ((_, found),) = opened(manifests(text, "dump"))
    return found.to_pod()


@pytest.mark.parametrize("obj", [DRIVER, PENDING], ids=["driver", "pending"])
@pytest.mark.parametrize(
    "saved",
    [
        dump,
        as_yaml,
        json.dumps,
        lambda obj: json.dumps({"kind": "PodList", "items": [{key: obj[key] for key in obj.keys() - {"kind"}}]}),
        lambda obj: dump(obj).replace('"7"', "7").replace('"2"', "2"),
        lambda obj: dump(obj).replace('"spec": {', '"spec": {"runtimeClassName": null,'),
    ],
    ids=["in a List", "YAML", "alone", "the API's own list", "unquoted numbers", "nulls"],
)
def test_a_saved_pod_reads_as_the_servers_own(obj, saved):
    assert readings(only_pod(saved(obj))) == readings(obj)


@pytest.mark.parametrize("text", ['{"kind": "List", "items": null}', "kind: PodList\nitems:\n"])
def test_a_list_whose_items_are_null_is_empty(text):
    assert list(opened(manifests(text, "dump"))) == []


def test_a_misshapen_pod_is_refused_with_its_place():
    with pytest.raises(BadInput, match=r"dump: items\[0\]\.spec\.priority should be a whole number"):
        only_pod(dump(pod("web", priority="high")))


def strictly(value, shape):
    """The value, in which asking for a key that the shape does not name is an error."""
    if isinstance(value, list):
        return [strictly(item, shape[0]) for item in value]
    if not isinstance(value, dict) or not shape or "*" in shape:
        return value
    named = {key.removesuffix("!"): part for key, part in shape.items()}

    class Strict(dict):
        def __contains__(self, key):
            assert key in named, f"a dump does not keep `{key}`: add it to the shape"
            return super().__contains__(key)

        def get(self, key, default=None):
            return self[key] if key in self else default  # noqa: SIM401

    return Strict({key: strictly(value[key], named[key]) for key in value.keys() & named.keys()})


@pytest.mark.parametrize("obj", [DRIVER, PENDING], ids=["driver", "pending"])
def test_a_dump_keeps_every_field_that_is_read_of_a_pod(obj):
    assert readings(strictly(obj, shapes.POD)) == readings(obj)


def test_a_dump_keeps_every_field_that_is_read_of_a_node():
    for_edits = {"uid": str, "resourceVersion": str}  # only the agent writes
    shape = shapes.NODE | {"metadata!": shapes.NODE["metadata!"] | for_edits}

    assert Node.from_json(strictly(NODES[0], shape)) == Node.from_json(NODES[0])


def test_nodes_that_differ_only_in_their_labels_are_told_apart():
    nodes = [nvidia_node("a", labels={"team": team}) for team in ("x", "y")]
    found = [each.manifest.shaped(shapes.NODE) for _, each in opened(manifests(dump(*nodes), "dump"))]

    assert list(map(Node.from_json, found)) == list(map(Node.from_json, nodes))
