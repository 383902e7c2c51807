"""The agent's own command, looping at its own pace, on a real API server where there is nothing to do."""

import sys
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

from gen.agent.reporter import LastRun
from gen.agent.runner import Pace
from tests.harness import Cluster, ControlPlane, wait_until

from . import measure

DISCOVERED = {f"feature.node.kubernetes.io/cpu-cpuid.FLAG{number}": "true" for number in range(100)}
PACE = {f"GPUGEN_{name.upper()}": value for name, value in Pace()._asdict().items()}


def cycle(folder, nodes):
    """Return the seconds of a run and of the rest after it, and the resources that were written."""
    (folder / "fleet.yaml").write_text(
        f'version: 1\npools: {{all: {{gpu: T4, gpusPerNode: 4, nodes: ["n[1-{nodes}]"]}}}}\n'
    )
    measure.run([sys.executable, "-m", "gen", "render", folder / "fleet.yaml", "-o", folder / "overlays"])
    with ControlPlane() as plane, Cluster(plane) as cluster:

        def add(number):
            cluster.add_nvidia_node(f"n{number}", "T4", 4, labels=DISCOVERED, operands=False)

        def ended_run():
            run = LastRun.on(cluster.api.find("Lease", "gpugen-status", "gpugen"))
            return run and run.next and run

        with cluster.sim.paused():
            with ThreadPoolExecutor(4) as writers:
                list(writers.map(add, range(1, nodes + 1)))
            cluster.argo.apply(folder / "overlays/fleet")
            labelling = cluster.argo.agent().start(direct=True, env=PACE).wait(timeout=900)
            assert labelling.code == 0, labelling.log

            agent = cluster.argo.agent().loop(env=PACE)
            wait_until(lambda: agent.requests, "the first request")
            started = time.time()
            run = wait_until(ended_run, "the run to end", timeout=300)
            ended = time.time()
            agent.terminate()
    assert run.result.code == "Done", run.result
    written = {request.path.split("/")[6] for request in agent.requests if request.method != "GET"}
    return ended - started, (run.next - datetime.fromtimestamp(ended, run.next.tzinfo)).total_seconds(), written
