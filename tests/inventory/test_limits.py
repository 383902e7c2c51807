"""Input past a stated limit is refused before it costs much."""

import json
import subprocess
import sys

import pytest

POOL = "pools: {a: {gpu: T4, gpusPerNode: 1, nodes: [%s]}}\n"
RUNTIME = POOL % "" + "cloudPak: {runtimes: {r: {baseFile: export, pools: [a]}}}"
SERVICE = "pools: {}\nconductor: {services: {s: {baseFile: export}}}"
ENTITIES = "".join(f'<!ENTITY e{level + 1} "{f"&e{level};" * 10}">' for level in range(9))

TOO_MUCH = {
    "file size": ("#" * (4 * 2**20 + 1), "", "larger than 4 MiB"),
    "nesting": ("pools: " + "[" * 1_000_000, "", "nest more than 32 deep"),
    "nesting by aliases": (
        "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(5000)),
        "",
        "32 deep",
    ),
    "aliases of aliases": (
        "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 10}]\n" for n in range(10)),
        "",
        "more than 200,000 values",
    ),
    "aliases of a long text": (f"pools: [&a {'x' * 2**20}{', *a' * 10_000}]", "", "more than 200,000 values"),
    "a range": (POOL % "'n[0-999999999]'", "", "past 50,000 listed nodes"),
    "ranges multiplied": (POOL % f"'n{'[0-9]' * 50}'", "", "past 50,000 listed nodes"),
    "a range repeated": (POOL % ("'n[1-9999]', " * 50_000), "", "past 50,000 listed nodes"),
    "an invalid range repeated": (POOL % ("'N[1-9999]', " * 50_000), "", "past 50,000 listed nodes"),
    "mistakes": ("".join(f"key{n}: 1\n" for n in range(50_000)), "", "more than 1,000 mistakes"),
    "files extended": (f"extends: [{'export, ' * 40}]", "{}", "more than 32 files"),
    "JSON nesting": (RUNTIME, "[" * 1_000_000, "nest more than 32 deep"),
    "XML entities": (SERVICE, f'<!DOCTYPE a [<!ENTITY e0 "x">{ENTITIES}]><a>&e9;</a>', "DOCTYPE"),
}


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a cap on memory")
@pytest.mark.parametrize("case", TOO_MUCH)
def test_refused_within_a_cap_on_memory_and_work(inventory, case):
    text, export, says = TOO_MUCH[case]
    inventory(text, {"inventories/export": export})
    capped = """if True:
        import resource
        resource.setrlimit(resource.RLIMIT_AS, (256 * 2**20,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
        import gen.cli
        gen.cli.main(["check", "--format", "json"])
    """
    done = subprocess.run([sys.executable, "-c", capped], capture_output=True, text=True)
    assert (done.returncode, done.stderr[:7]) == (1, "Checked"), done.stderr
    messages = [finding["message"] for finding in json.loads(done.stdout)["findings"]]
    assert sum(says in message for message in messages) == 1, messages[:3]


def test_the_limit_on_nodes_is_reported_once_for_the_cluster(check):
    found = check("""
        pools:
          a: {gpu: T4, gpusPerNode: 1, nodes: ["a[1-50000]"]}
          b: {gpu: T4, gpusPerNode: 1, nodes: [b1, b2]}
          c: {gpu: T4, gpusPerNode: 1, nodes: [c1]}
    """)
    assert [(finding.rule, finding.line) for finding in found] == [("too-large", 3)]
