"""Each benchmark yields rows of (case, result, goal, whether the goal is met)."""

import itertools
import shutil
import sys
import tempfile
from pathlib import Path

from tests.harness import Cluster, ControlPlane, tools

from . import dumps, fleets, history, large_cluster, measure, resting, rollouts
from .measure import GPUGEN

CHART = Path(__file__).with_name("chart")
# Clusters, nodes in each, and the most that gpugen may take as a multiple of Helm's time.
CASES = {"12 nodes": (1, 12, 4), "5,000 nodes": (1, 5000, 4), "100 clusters x 100 nodes": (100, 100, 0.15)}
# The most memory that a command may take, as a multiple of the size of its dump.
DUMP_MEMORY = 1.3


def renderer(folder, clusters, nodes):
    """Renders into an empty folder each time."""
    inventories = fleets.write(folder, clusters, nodes)

    def render():
        shutil.rmtree(folder / "overlays", ignore_errors=True)
        return measure.run([GPUGEN, "render", inventories, "--output", folder / "overlays"])

    return render


def helm(scratch):
    for case, (clusters, nodes, most) in CASES.items():
        folder = next(scratch)
        render = renderer(folder, clusters, nodes)
        charts = [[tools.find("helm"), "template", CHART, "-f", path] for path in folder.glob("inventories/*")]
        ours, theirs = measure.interleaved(
            render, lambda charts=charts: measure.run(*charts), rounds=5 if clusters > 1 else 41
        )
        ratio = ours.seconds / theirs.seconds
        met = ratio <= most or (nodes == 5000 and ours.seconds <= 0.6)
        goal = f"{most}x Helm" + (" or 0.6 s" if nodes == 5000 else "")
        yield f"render {case}", f"{ours}; Helm {theirs.seconds:.2f} s; {ratio:.2f}x", goal, met


def scaling(scratch):
    for case, (clusters, nodes, _) in CASES.items():
        larger = (clusters * 10, nodes) if clusters > 1 else (1, nodes * 10)
        small, large = measure.interleaved(
            renderer(next(scratch), clusters, nodes), renderer(next(scratch), *larger), rounds=3
        )
        time, memory = large.seconds / small.seconds, large.megabytes / small.megabytes
        met = max(time, memory) <= 12 and large.megabytes < 500
        yield f"ten times {case}", f"{large}; {time:.1f}x time, {memory:.1f}x memory", "12x, 500 MB", met


def kustomize(scratch):
    folder = next(scratch)
    renderer(folder, 1, 5000)()
    (cost,) = measure.interleaved(lambda: measure.run([tools.find("kustomize"), "build", folder / "overlays/c0000"]))
    yield "kustomize build of 5,000 nodes", cost, "0.2 s", cost.seconds < 0.2


def on_a_dump(case, arguments, dump, most_seconds):
    (cost,) = measure.interleaved(lambda: measure.run([GPUGEN, *arguments, dump]), rounds=3)
    ratio = cost.megabytes * 1024**2 / dump.stat().st_size
    met = cost.seconds <= most_seconds and ratio <= DUMP_MEMORY
    return case, f"{cost}; {ratio:.2f}x the dump", f"{most_seconds} s, {DUMP_MEMORY}x", met


def commands(scratch):
    dump = next(scratch) / "nodes.json"
    dumps.write(dump, 5000)
    yield on_a_dump("import 5,000 Nodes", ["import"], dump, 5)
    fit = ["fit", "A100-80GB", "1g.10gb=5000", "1g.20gb=700", "2g.20gb=3001", "3g.40gb=999", "4g.40gb=500"]
    (cost,) = measure.interleaved(lambda: measure.run([GPUGEN, *fit]), rounds=3)
    yield "fit 10,200 slices", cost, "1 s", cost.seconds <= 1


def plan(scratch):
    folder = next(scratch)
    dumps.write_cluster(folder, 5000, 30_000)
    arguments = ["plan", folder / "prod.yaml", "--from"]
    yield on_a_dump("plan against 5,000 Nodes and 30,000 pods", arguments, folder / "cluster.json", 10)


def agent(scratch):
    folder = next(scratch)
    (folder / "fleet.yaml").write_text(
        "version: 1\n"
        "pools:\n"
        '  all: {gpu: T4, gpusPerNode: 4, nodes: ["n[1-1000]"], labels: {team: a}, taints: ["gpu:NoSchedule"]}\n'
    )
    measure.run([GPUGEN, "render", folder / "fleet.yaml", "-o", folder / "overlays"])
    with ControlPlane() as plane, Cluster(plane) as cluster:
        discovered = {f"feature.node.kubernetes.io/cpu-cpuid.FLAG{number}": "true" for number in range(100)}
        for number in range(1, 1001):
            cluster.add_nvidia_node(f"n{number}", "T4", 4, labels=discovered, operands=False)
        cluster.argo.apply(folder / "overlays/fleet")
        cluster.settle()

        def run():
            pod = cluster.argo.agent()
            command = pod.command()
            pod.command = lambda: [*measure.launcher(folder / "cost"), *command]
            with cluster.sim.paused():
                outcome = pod.run(direct=True, env={"GPUGEN_POLL": 1, "GPUGEN_LEASE": 20})
            assert outcome.code == 0, outcome.log
            return measure.reported(folder / "cost")

        def versions():
            return [node["metadata"]["resourceVersion"] for node in cluster.api.list("Node")]

        cost = run()
        assert len(cluster.api.list("Node", labels="gpugen/pool=all")) == 1000
        yield "agent: label and taint 1,000 nodes", cost, "15 s, 150 MB", cost.seconds <= 15 and cost.megabytes < 150
        before = versions()
        (cost,) = measure.interleaved(run, rounds=3)
        yield "agent: nothing to do on 1,000 nodes", cost, "2 s, no write", cost.seconds < 2 and versions() == before


def scale(scratch):
    cost = large_cluster.start_of_a_rollout(next(scratch))
    yield "agent: 5,000 Nodes, 1,000 in pools, 150,000 pods", cost, "150 MiB", cost.megabytes < 150


def rollout(_):
    work, taken = rollouts.hours(200, runs=False), rollouts.hours(200)
    result = f"{taken:.2f} h for {work:.2f} h of work, {work * 3600 / 200:.0f} s a node; {taken / work:.2f}x"
    yield "rollout to 200 nodes, simulated", result, "1.1x", taken <= 1.1 * work


def rest(scratch):
    for nodes in (10, 5000):
        busy, idle, written = resting.cycle(next(scratch), nodes)
        share = busy / (busy + idle)
        result = f"{busy:.2f} s in {busy + idle:.0f} s, {share:.1%}; writes {', '.join(sorted(written))}"
        yield f"agent at rest, {nodes:,} nodes", result, "2%, only Leases", share < 0.02 and written == {"leases"}
    grown = rollouts.growth(1000)
    yield "agent: growth over 1,000 runs, simulated", f"{grown / 1024:.1f} kB", "4 kB", grown < 4 * 1024


def usage(scratch):
    """The report alone is that on pools that are `describeOnly`, which get no advice."""
    costs = []
    for gpus in (1000, 10_000):
        folder = next(scratch)
        history.write(folder, gpus, 50 * gpus)
        period = ["--keep", folder / "days", "--month", history.MONTH]
        costs.append([measure.run([GPUGEN, "usage", folder / kind / "prod.yaml", *period]) for kind in history.KINDS])
    (report, advised), (_, large) = costs
    met = report.seconds <= 10 and report.megabytes <= 500
    yield "usage: 30 days of 1,000 GPUs and 50,000 pods", report, "10 s, 500 MB", met
    yield "the same with advice", advised, "30 s more", advised.seconds - report.seconds <= 30
    time, memory = large.seconds / advised.seconds, large.megabytes / advised.megabytes
    yield "ten times that", f"{large}; {time:.1f}x time, {memory:.1f}x memory", "10x", max(time, memory) <= 10


BENCHMARKS = {
    benchmark.__name__: benchmark
    for benchmark in (helm, scaling, kustomize, commands, plan, agent, scale, rollout, rest, usage)
}


def main(names):
    if unknown := set(names) - BENCHMARKS.keys():
        sys.exit(f"no benchmark {', '.join(unknown)}; there are {', '.join(BENCHMARKS)}")
    print("| Case | Result | Goal | Met |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as root:
        scratch = (Path(tempfile.mkdtemp(dir=root)) for _ in itertools.count())
        for name in names or BENCHMARKS:
            for case, result, goal, met in BENCHMARKS[name](scratch):
                print(f"| {case} | {result} | {goal} | {'yes' if met else '**no**'} |", flush=True)


main(sys.argv[1:])
