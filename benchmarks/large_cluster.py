"""The agent on a cluster at Kubernetes' limits. The API server is real, but lists of pods come from a stand-in."""

import contextlib
import json
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import parse_qs, urlsplit

from tests.harness import Cluster, ControlPlane
from tests.harness.https import Server

from . import dumps, measure, pods

NODES = 5000
INVENTORY = """\
version: 1
nvidia: {migStrategy: mixed}
pools:
  relabelled: {gpu: H100-80GB, gpusPerNode: 8, nodes: ["gpu-[00000-00499].prod.example.com"], labels: {tier: a}}
  sliced: {gpu: H100-80GB, gpusPerNode: 8, nodes: ["gpu-[00500-00999].prod.example.com"], mig: all-1g.10gb}
"""


def start_of_a_rollout(folder):
    """Return the cost of a run that labels 500 nodes, and starts to drain the first of 500 busy ones."""
    (folder / "fleet.yaml").write_text(INVENTORY)
    measure.run([sys.executable, "-m", "gen", "render", folder / "fleet.yaml", "-o", folder / "overlays"])
    with ControlPlane() as plane, Cluster(plane) as cluster, cluster.sim.paused():
        cluster.mirror.close()
        cluster.edit_cluster_policy({"mig": {"strategy": "mixed"}})
        with ThreadPoolExecutor(4) as writers:
            names = list(writers.map(lambda n: cluster.api.create(dumps.node(n))["metadata"]["name"], range(NODES)))
        cluster.argo.apply(folder / "overlays/fleet")
        pod = cluster.argo.agent()
        command = pod.command()
        pod.command = lambda: [*measure.launcher(folder / "cost"), *command]

        with contextlib.closing(Server(plane.certificates, PodLists(plane.api, names).answer)) as front:
            pace = {"GPUGEN_POLL": 1, "GPUGEN_LEASE": 20, "GPUGEN_RUN_FOR": 480}
            run = pod.start(direct=True, env={"KUBERNETES_SERVICE_PORT": front.port, **pace})
            try:
                run.wait_for("PodsRunning", timeout=480)
            finally:  # A changed plan ends the run, where a signal would reach only the launcher.
                cluster.api.patch("ConfigMap", "gpugen-plan", {"data": {"changed": "yes"}}, "gpugen")
            run.finish()
        assert len(cluster.api.list("Node", labels="gpugen/pool=relabelled")) == 500
    return measure.reported(folder / "cost")


class PodLists:
    """Answers a list of pods page by page, and passes every other request on to the API server."""

    def __init__(self, api, nodes):
        self._api, self._nodes = api, nodes

    def answer(self, exchange):
        url = urlsplit(exchange.path)
        if path := re.fullmatch(r"/api/v1(?:/namespaces/([^/]+))?/pods", url.path):
            exchange.reply(200, self._page(path[1], {key: value for key, (value,) in parse_qs(url.query).items()}))
        else:
            response, body = self._api.send(exchange.command, exchange.path, exchange.body, dict(exchange.headers))
            exchange.reply(response.status, body)

    def _page(self, namespace, query):
        """All pods run, so of the selectors only a node's name can narrow the list. Any other would go unheeded."""
        terms = query.get("fieldSelector", "").split(",")
        assert "labelSelector" not in query, query
        assert all(re.match(r"$|spec\.nodeName(=|!=$)|status\.phase!=", term) for term in terms), query
        nodes = [term.partition("=")[2] for term in terms if term.startswith("spec.nodeName=")] or self._nodes
        templates = [pod for pod in pods.ON_EACH_NODE if namespace in (None, pod.namespace)]
        start, total = int(query.get("continue", 0)), len(nodes) * len(templates)
        end = min(start + int(query.get("limit", total)), total)
        items = (templates[n % len(templates)].on(nodes[n // len(templates)]) for n in range(start, end))
        metadata = json.dumps({"continue": str(end)} if end < total else {})
        return f'{{"apiVersion":"v1","kind":"PodList","metadata":{metadata},"items":[{",".join(items)}]}}'.encode()
