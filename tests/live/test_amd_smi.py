import functools

import pytest

from tests.live.amd_smi import SHAPES, as_json, as_text, listed, static
from tests.live.manifests import amd_node

INVENTORY = """\
version: 1
pools:
  cpx:
    gpu: MI300X
    gpusPerNode: 8
    nodes: [amd-1]
    partition: CPX/NPS4
"""
CPX = ["CPX/NPS4"] * 8
FORMATS = {"text": as_text, "json": as_json, "gpu_data": functools.partial(as_json, wrapped=True)}
every_shape = pytest.mark.parametrize("shape", SHAPES)
every_format = pytest.mark.parametrize("written", FORMATS.values(), ids=FORMATS)


@pytest.fixture
def hardware(verify, write, monkeypatch):
    """The findings about these outputs of node amd-1, by rule. With no kubectl to find, no cluster can be asked."""
    monkeypatch.setenv("PATH", "")

    def hardware(*outputs, inventory=INVENTORY):
        write(files := {f"smi-{index}": output for index, output in enumerate(outputs)})
        found = verify(inventory, options=[f"--amd-smi=amd-1={name}" for name in files])
        return {rule: message for rule, _, message in found}

    return hardware


@every_shape
@every_format
def test_a_healthy_node(hardware, shape, written):
    both = written(listed(CPX, shape)), written(static(CPX, shape))

    assert hardware(*both) == hardware("".join(both)) == hardware(both[1]) == {}


@every_shape
@pytest.mark.parametrize("command", [listed, static])
def test_63_of_64(hardware, shape, command):
    found = hardware(as_text(command(CPX, shape)[:-1]))

    assert found["device-count"] == "amd-1: amd-smi shows 63 of 64 logical devices: GPU 7 has 7 of 8"
    assert found.keys() <= {"device-count", "not-checked"}


def test_a_missing_first_partition_is_not_a_wrong_mode(hardware):
    entries = static(CPX)
    del entries[16]

    assert hardware(as_text(entries)) == {
        "device-count": "amd-1: amd-smi shows 63 of 64 logical devices: GPU 2 has 7 of 8"
    }


@every_shape
@every_format
def test_the_wrong_memory_mode_with_the_right_count(hardware, shape, written):
    found = hardware(written(static(CPX[:6] + ["CPX/NPS1"] * 2, shape)))

    assert found == {"partition-drift": "amd-1: amd-smi shows GPU 6 and 7 in CPX/NPS1, not CPX/NPS4"}


@every_shape
def test_modes_are_compared_gpu_by_gpu(hardware, shape):
    inventory = INVENTORY.replace("CPX/NPS4", "[{count: 2, mode: CPX/NPS1}, {count: 6, mode: SPX/NPS1}]")
    inventory += "amd: {resourceNaming: mixed}\n"
    modes = ["CPX/NPS1"] * 2 + ["SPX/NPS1"] * 6

    assert hardware(as_text(static(modes, shape)), inventory=inventory) == {}
    assert "partition-drift" in hardware(as_text(static(modes[::-1], shape)), inventory=inventory)


def test_a_gpu_that_is_gone(hardware):
    assert hardware(as_text(static(CPX[:7]))).keys() == {"wrong-gpu-count"}


@pytest.mark.parametrize("labelled", [7, 8])
def test_a_gpu_that_the_node_lacks_too_is_reported_once(verify, write, labelled):
    write({"smi": as_text(static(CPX[:7]))})
    labels, resources = {"gpugen/pool": "cpx"}, {"amd.com/gpu": 56}
    host = amd_node("amd-1", CPX[:labelled], profile="cpx-nps4-8", labels=labels, resources=resources)

    found = verify(INVENTORY, host, options=["--amd-smi=amd-1=smi"])

    assert [message for rule, _, message in found if rule != "not-checked"] == ["amd-1: amd-smi shows 7 GPUs, not 8"]


def test_a_lost_gpu_does_not_explain_why_a_node_offers_none(verify, write):
    write({"smi": as_text(static(CPX[:7]))})
    host = amd_node("amd-1", CPX, profile="cpx-nps4-8", labels={"gpugen/pool": "cpx"}, resources={"amd.com/gpu": 0})

    found = verify(INVENTORY, host, options=["--amd-smi=amd-1=smi"])

    assert [rule for rule, _, _ in found if rule != "not-checked"] == ["wrong-gpu-count", "resource-drift"]


def test_the_list_alone_proves_no_modes(hardware):
    assert "its modes were not checked" in hardware(as_text(listed(CPX)))["not-checked"]


def test_nodes_without_output_are_not_checked(hardware):
    found = hardware(as_text(static(CPX)), inventory=INVENTORY.replace("[amd-1]", '["amd-[1-3]"]'))

    assert found == {"not-checked": "amd-[2-3] (2 nodes): its hardware was not checked: no output of amd-smi was given"}


WHOLE = as_text(static(CPX))


@pytest.mark.parametrize(
    "output",
    [
        WHOLE[: WHOLE.index("GPU: 8\n")] + "...\n",
        WHOLE[: WHOLE.index("GPU: 8\n")] + WHOLE[WHOLE.index("GPU: 16\n") :],
        WHOLE[WHOLE.index("GPU: 40\n") - 30 :],
        WHOLE[:-30],
        WHOLE[:-4],
        as_text(static(CPX, "oldest"))[:-3],
        as_json(static(CPX))[:2000],
        as_json(static(CPX))[:-2],
    ],
    ids=["marked", "gap", "no start", "no end", "no last value", "half a value", "JSON", "JSON's last bracket"],
)
def test_truncated_output_is_called_that(hardware, output):
    assert hardware(output.encode()).keys() == {"truncated-output"}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@every_format
def test_output_as_copied_from_a_terminal_on_windows(hardware, encoding, written):
    pasted = f"\x1b[1m[core@amd-1 ~]$\x1b[0m amd-smi static --partition\nWARNING: not root\n{written(static(CPX))}$ \n"

    assert hardware(pasted.replace("\n", "\r\n").encode(encoding)) == {}


@pytest.mark.parametrize(
    ("node", "output", "code", "message"),
    [
        ("amd-1", "amd-smi: command not found", 1, "smi has no line `GPU: 0`"),
        ("amd-1", "GPU: 0\n    USAGE: 3 %\n", 1, "neither addresses nor partitions"),
        ("amd-1", '[{"gpu": "first"}]', 1, "[0].gpu should be a whole number"),
        ("amd-l", WHOLE, 2, "did you mean amd-1?"),
    ],
    ids=["no output", "another command", "other JSON", "another node"],
)
def test_mistakes(gpugen, write, node, output, code, message):
    write({"lab.yaml": INVENTORY, "smi": output})
    result = gpugen("verify", "lab.yaml", "--amd-smi", f"{node}=smi")

    assert result.exit_code == code
    assert message in result.stderr
