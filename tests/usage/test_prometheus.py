"""`gpugen usage` on histories that are backfilled into one real Prometheus, each in a month of its own."""

import csv
import io
import json
import subprocess
import threading
from datetime import date
from urllib.parse import parse_qs, urlsplit

import pytest
from pytest import approx

from gen.cli import operating as command
from gen.observe import prometheus
from gen.observe.days import Day, Folder, Span, Supply
from tests.harness import history, https
from tests.harness.history import GPU, History, Node, Pod

LAB = """
pools:
  training: {gpu: H100-80GB, gpusPerNode: 4, nodes: [big-1]}
  notebooks: {gpu: A100-80GB, gpusPerNode: 2, nodes: [mig-1], mig: all-1g.10gb}
  shared: {gpu: T4, gpusPerNode: 1, nodes: [t4-1], timeSlicing: 4}
  instinct: {gpu: MI300X, gpusPerNode: 8, nodes: [amd-1]}
  divided: {gpu: MI300X, gpusPerNode: 1, nodes: [amd-2], partition: CPX/NPS4}
"""
CLOUD = """
nvidia: {migStrategy: mixed}
pools:
  labelled: {gpu: A100-80GB, gpusPerNode: 1, selector: {size: big}, mig: {1g.10gb: 4, 3g.40gb: 1}}
  selected: {gpu: T4, gpusPerNode: 2, selector: {example.com/group: spot}, describeOnly: true, timeSlicing: 2}
  unlabelled: {gpu: L4, gpusPerNode: 2, selector: {size: small}}
"""
SPLIT = """
pools:
  training:
    gpu: A100-80GB
    gpusPerNode: 1
    nodes: [a-1]
    taints: ["training:NoSchedule"]
  notebooks:
    gpu: A100-80GB
    gpusPerNode: 1
    nodes: [a-2, a-3]
    mig: all-1g.10gb
"""
JANUARY, FEBRUARY, MARCH, APRIL, MAY, JUNE = (["--month", f"2024-{month:02}"] for month in range(1, 7))
AMD, SMALL, LARGE = "amd.com/gpu", "nvidia.com/mig-1g.10gb", "nvidia.com/mig-3g.40gb"
ACTIVE, MEMORY = "DCGM_FI_PROF_GR_ENGINE_ACTIVE", "DCGM_FI_DEV_FB_USED"
TOKEN = "sha256~a-secret_token"


def lab():
    """Two days and a half. mig-1 had two slices to a GPU on the first, and big-1 lost a GPU for the last 12 hours."""
    doubled = [Node("big-1", {GPU: 4}, 0, 48), Pod("vision/train", "big-1", 2, 32, 2)]
    past = History(date(2024, 1, 1), doubled)
    for entry in doubled:
        past.add(entry, instance="ksm-1")
    past.add(Pod("vision/train", "big-1", 2, 32, 1), container="second")
    past.finished(Pod("vision/train", "big-1", 32, 60, 2))
    past.finished(Pod("vision/crashed", None, 0, 60), "Failed")
    for entry in [
        Node("big-1", {GPU: 3}, 48, 60, capacity={GPU: 4}),
        Node("mig-1", {GPU: 4}, 0, 24),
        Node("mig-1", {GPU: 14}, 24, 60),
        Node("t4-1", {GPU: 4}, 0, 60),
        Node("amd-1", {AMD: 8}, 0, 60),
        Node("amd-2", {AMD: 8}, 0, 60),
        Pod("speech/decode", "big-1", 10, 20),
        # It waits over midnight, and its series without a node lingers for a step.
        Pod("speech/late", None, 22, 32 + 1 / 12, 2),
        Pod("speech/late", "big-1", 32, 35, 2),
        Pod("course/early", "mig-1", 0, 7),
        Pod("course/forgotten", "mig-1", 25, 60),
        Pod("course/unseen", "mig-1", 30, 37),
        Pod("demo/share", "t4-1", 0, 8),
        Pod("demo/never", None, 0, 5),
        Pod("physics/sim", "amd-1", 0, 10, 4, AMD),
        Pod("physics/part", "amd-2", 0, 16, 1, AMD),
        Pod("biology/part", "amd-2", 0, 8, 1, AMD),
    ]:
        past.add(entry)
    for instance in ("dcgm-0", "dcgm-1"):
        past.measured(ACTIVE, "vision/train", 2, 32, 0.9, gpu="0", instance=instance)
        past.measured(ACTIVE, "vision/train", 2, 32, 0, gpu="1", instance=instance)
    past.measured("DCGM_FI_DEV_GPU_UTIL", "speech/decode", 10, 14, 0, honours_labels=True)
    past.measured("DCGM_FI_DEV_GPU_UTIL", "speech/decode", 14, 20, 55, honours_labels=True)
    past.measured(MEMORY, "speech/decode", 10, 20, 7000, honours_labels=True)
    past.measured(MEMORY, "vision/train", 2, 32, 7000)
    past.measured(ACTIVE, "speech/late", 32, 35, 0.5)
    past.measured(ACTIVE, "course/early", 0, 7, 0.3, GPU_I_ID="1")
    past.measured(MEMORY, "course/early", 0, 7, 30_000, GPU_I_ID="1")
    past.measured(ACTIVE, "course/forgotten", 25, 60, 0.002, GPU_I_ID="7")
    past.measured("DCGM_FI_DEV_GPU_UTIL", "course/unseen", 30, 37, 0, GPU_I_ID="8")
    past.measured(ACTIVE, "demo/share", 0, 8, 0)
    past.measured("amd_gpu_gfx_activity", "physics/sim", 0, 3, 0, honours_labels=True)
    past.measured("amd_gpu_gfx_activity", "physics/sim", 3, 10, 80, honours_labels=True)
    past.measured("gpu_gfx_busy_instantaneous", "physics/part", 0, 16, 0, honours_labels=True)
    past.measured("gpu_gfx_activity", "biology/part", 0, 8, 0, honours_labels=True)
    return past


def cloud():
    """One day without GPU metrics. Only two of the nodes have labels in Prometheus."""
    past = History(
        date(2024, 2, 1),
        [
            Node("a", {SMALL: 4, LARGE: 1}, 0, 24, {"gpugen/pool": "labelled"}),
            Node("b", {GPU: 4}, 0, 12, {"example.com/group": "spot", "gpugen/pool": "selected"}),
            Node("c", {GPU: 2}, 0, 24),
            Node("gone", {GPU: 30}, 0, 6),
            Pod("team/large", "a", 0, 14, 1, LARGE),
            Pod("team/stuck", None, 0, 7, 1, LARGE),
            Pod("team/spot", "b", 0, 10),
            Pod("team/small", "c", 0, 3),
            Pod("lost/pod", "gone", 0, 5),
        ],
    )
    past.series("kueue_pending_workloads", {"cluster_queue": "research"}, 0, 2, 3)
    return past


def split():
    """Two weeks in which three jobs a day take turns on one GPU, while one notebook has two."""
    nodes = [Node("a-1", {GPU: 1}, 0, 336), Node("a-2", {GPU: 7}, 0, 336), Node("a-3", {GPU: 7}, 0, 336)]
    jobs = [(f"lab/job-{day}-{n}", 24 * day + 8, 4, 1) for day in range(14) for n in range(3)]
    return History(date(2024, 3, 1), [*nodes, *history.scheduled(nodes[:1], jobs), Pod("course/nb", "a-2", 0, 336)])


def crowd():
    """One day with more samples than the server loads for a query."""
    pods = [Pod(f"team/pod-{number}", "big-1", 0, 24) for number in range(50)]
    return History(date(2024, 4, 1), [Node("big-1", {GPU: 56}, 0, 24), *pods])


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    without_gpus = History(date(2024, 5, 1), [Node("plain", {"cpu": 8}, 0, 24)])
    histories = [lab(), cloud(), split(), crowd(), without_gpus]
    with history.prometheus(tmp_path_factory.mktemp("prometheus"), histories, "--query.max-samples=10000") as url:
        yield url


@pytest.fixture
def proxy(server):
    """`proxy(intercept)` is the address of a front for the server. It forwards what `intercept` does not answer."""
    started = []

    def proxy(intercept, certificates=None):
        def answer(exchange):
            exchange.query = {key: value for key, (value,) in parse_qs(urlsplit(exchange.path).query).items()}
            exchange.reply(*(intercept(exchange) or history.get(server + exchange.path)))

        started.append(https.Server(certificates, answer))
        return f"{'https' if certificates else 'http'}://{https.LOOPBACK}:{started[-1].port}"

    yield proxy
    for each in started:
        each.close()


@pytest.fixture
def failure(gpugen, inventory):
    """`failure(*arguments)` is the message with which the command fails on the lab's inventory."""

    def failure(*arguments):
        inventory(LAB, {"token": TOKEN})
        result = gpugen("usage", "inventories/test.yaml", *arguments)
        assert result.exit_code and not result.stdout
        assert TOKEN not in result.stderr
        return result.stderr

    return failure


def table(rows, *fields):
    return [approx(tuple(row[field] for field in fields), abs=1e-3) for row in rows]


def test_the_figures_are_exact(server, inventory, usage):
    inventory(LAB)

    report = usage("--prometheus", server, *JANUARY)

    assert (report["days"], report["daysWithData"], report["coverage"]) == (31, 3, approx(60 / 744, abs=1e-4))
    assert table(report["pools"], "name", "offered", "held", "idle", "waited", "fullHours") == [
        ("divided", 60, 3, 2, 0, 0),
        ("instinct", 480, 40, 12, 0, 0),
        ("notebooks", 24 * 4 * 3 / 7 + 36 * 2, 3 + 5 + 1, 5, 0, 0),
        ("shared", 60, 2, None, 0, 0),
        ("training", 48 * 4 + 12 * 3, 90 + 10 + 6, 4, 20, 10),
    ]
    assert table(report["namespaces"], "name", "pool", "resource", "held", "idle", "unmeasured", "waited") == [
        ("vision", "training", GPU, 90, 0, 0, 0),
        ("physics", "instinct", AMD, 40, 12, 0, 0),
        ("speech", "training", GPU, 16, 4, 0, 20),
        ("course", "notebooks", GPU, 9, 5, 1, 0),
        ("demo", "shared", GPU, 2, None, 2, 0),
        ("physics", "divided", AMD, 2, 2, 0, 0),
        ("biology", "divided", AMD, 1, None, 1, 0),
        ("demo", None, GPU, 0, 0, 0, None),
    ]
    assert table(report["idlePods"], "namespace", "name", "idle", "idleHours") == [
        ("physics", "sim", 12, 3),
        ("course", "forgotten", 5, 35),
        ("speech", "decode", 4, 4),
        ("physics", "part", 2, 16),
    ]
    assert table(report["smallerSlices"], "name", "peakMiB", "fits") == [("decode", 7000, "1g.10gb")]
    assert report["advice"]["diff"] is None


def test_the_text_fits_a_screen(server, inventory, gpugen, snapshot):
    inventory(LAB)

    text = gpugen("usage", "inventories/test.yaml", "--prometheus", server, *JANUARY).stdout

    assert max(map(len, text.splitlines())) <= 80 and len(text.splitlines()) <= 35
    assert text == snapshot


def test_labels_give_the_pools_and_what_is_unknown_is_null(server, inventory, usage):
    inventory(CLOUD)

    report = usage("--prometheus", server, *FEBRUARY)

    assert table(report["pools"], "name", "offered", "held", "idle") == [
        ("labelled", 24, 6, None),
        ("selected", 24, 5, None),
        ("unlabelled", None, None, None),
        (None, 48, 3, None),
    ]
    assert table(report["pools"][0]["resources"], "name", "waited", "fullHours") == [(SMALL, 0, 0), (LARGE, 3, 14)]
    assert table(report["namespaces"], "name", "pool", "held")[-1] == ("lost", None, None)
    notes = " ".join(report["notes"])
    for said in (
        "No pool is known for c and gone",
        "Left out: 5.0 device-hours held",
        "dcgm-exporter",
        "queues for 2.0 hours",
    ):
        assert said in notes


@pytest.mark.parametrize(
    "text",
    [
        CLOUD,
        "agent: false\npools: {unlabelled: {gpu: L4, gpusPerNode: 2, selector: {size: small}, describeOnly: true}}",
    ],
    ids=["with the agent", "without"],
)
def test_a_saved_day_keeps_the_pool_that_the_nodes_gave(server, inventory, usage, text):
    node = {"apiVersion": "v1", "kind": "Node", "metadata": {"name": "c", "labels": {"size": "small"}}}
    inventory(text, {"nodes.json": json.dumps(node)})

    report = usage("--prometheus", server, *FEBRUARY, "--from", "nodes.json", "--keep", "days")

    assert ("unlabelled", 48, 3) in table(report["pools"], "name", "offered", "held")
    assert usage(*FEBRUARY, "--keep", "days") == report


def test_saved_days_outlast_the_inventory_and_are_not_read_twice(proxy, inventory, usage, workdir):
    starts = []
    url = proxy(lambda exchange: starts.append(exchange.query.get("start")))
    inventory(LAB)
    first = usage("--prometheus", url, *JANUARY, "--keep", "days")
    starts.clear()
    inventory(LAB.replace("all-1g.10gb", "all-2g.20gb").replace("big-1", "big-2"))

    second = usage("--prometheus", url, *JANUARY, "--keep", "days")

    assert sorted(file.name for file in (workdir / "days").iterdir()) == [f"test-2024-01-0{n}.json" for n in (1, 2, 3)]
    assert (second["pools"], second["namespaces"]) == (first["pools"], first["namespaces"])
    assert min(map(int, starts)) == 1704240000 + 300, "only the third day, which is not whole, is asked for again"


def test_a_damaged_day_is_set_aside_and_one_of_a_later_release_is_left(server, inventory, usage, workdir):
    inventory(LAB)
    whole = usage("--prometheus", server, *JANUARY, "--keep", "days")
    first, second = (workdir / f"days/test-2024-01-0{n}.json" for n in (1, 2))
    saved = first.read_bytes()
    first.write_bytes(saved[:100])
    second.write_text('{"version": 2}')

    assert usage("--prometheus", server, *JANUARY, "--keep", "days")["pools"] == whole["pools"]

    assert (first.read_bytes(), first.with_suffix(".damaged").read_bytes()) == (saved, saved[:100])
    assert second.read_text() == '{"version": 2}'


def test_a_day_saved_from_a_cluster_without_gpus_is_read_again(server, inventory, usage, workdir):
    inventory(CLOUD)
    history.save(Folder(workdir / "days", "test"), date(2024, 2, 1), 1, [])

    assert usage("--prometheus", server, *FEBRUARY, "--keep", "days") == usage("--prometheus", server, *FEBRUARY)


def test_a_cluster_without_gpus_does_not_replace_part_of_a_day(server, inventory, usage, workdir):
    inventory(CLOUD)
    supplies = [Supply(0, 12, "b", GPU, 4, 4)]
    Folder(workdir / "days", "test").write(Day(1, date(2024, 5, 1), [Span(0, 12)], [], supplies, []))
    before = usage(*MAY, "--keep", "days")

    assert usage("--prometheus", server, *MAY, "--keep", "days") == before


def test_without_the_agent_a_selector_outranks_the_label_that_one_has_left(server, inventory, usage):
    pool = "{gpu: T4, gpusPerNode: 2, selector: {example.com/group: spot}, describeOnly: true}"
    inventory(f"agent: false\npools: {{new: {pool}}}")

    held = table(usage("--prometheus", server, *FEBRUARY)["pools"], "name", "held")

    assert held[0] == ("new", 5)


def test_a_planted_split_is_found(server, inventory, usage, findings, workdir):
    inventory(SPLIT)

    advice = usage("--prometheus", server, *MARCH)["advice"]

    assert (advice["waitedBefore"], advice["waitedAfter"]) == (14 * (4 + 8), 14 * 4)
    subprocess.run(["git", "apply"], input=advice["diff"], text=True, check=True)
    assert 'nodes: ["a-[1,3]"]' in (workdir / "inventories/test.yaml").read_text()
    assert findings() == []


def test_a_day_with_too_many_samples_is_read_in_parts(server, proxy, inventory, usage):
    statuses = []
    inventory("pools: {all: {gpu: A100-80GB, gpusPerNode: 8, nodes: [big-1], mig: all-1g.10gb}}")

    report = usage("--prometheus", proxy(lambda each: statuses.append(history.get(server + each.path)[0])), *APRIL)

    assert 422 in statuses
    assert table(report["pools"], "offered", "held") == [(192, 50 * 24 / 7)]


def test_a_route_that_times_out_is_asked_for_less(server, proxy, inventory, usage):
    def route(exchange):
        if int(exchange.query["end"]) - int(exchange.query["start"]) > 12 * 3600:
            return 504, b"<html>Gateway Time-out</html>"
        return None

    inventory(CLOUD)
    assert usage("--prometheus", proxy(route), *FEBRUARY) == usage("--prometheus", server, *FEBRUARY)


def test_a_partial_answer_is_reported_and_not_saved(server, proxy, inventory, usage, workdir):
    def thanos(exchange):
        assert exchange.query["partial_response"] == "false"
        answer = json.loads(history.get(server + exchange.path)[1])
        return 200, answer | {"warnings": ["store 2 is down"] if answer["data"]["result"] else []}

    inventory(CLOUD)
    report = usage("--prometheus", proxy(thanos), *FEBRUARY, "--keep", "days")

    assert "partial for 2024-02-01" in report["notes"][0] and "store 2 is down" in report["notes"][0]
    assert not (workdir / "days").exists()


def test_a_long_read_shows_progress(server, inventory, gpugen, monkeypatch):
    monkeypatch.setattr(command, "_QUIET_SECONDS", 0)
    inventory(CLOUD)

    result = gpugen("usage", "inventories/test.yaml", "--prometheus", server, *FEBRUARY, "--format", "csv")

    assert "Reading 2024-02-02, day 2 of 29." in result.stderr
    assert "Data for 1 of 29 days" in result.stderr
    assert len(list(csv.DictReader(io.StringIO(result.stdout)))) == 4


@pytest.mark.parametrize("content", [TOKEN, f"\ufeff {TOKEN}\r\n\r\n"])
def test_the_token_and_the_authority_open_the_server(proxy, inventory, usage, workdir, content):
    certificates = https.Certificates(workdir)
    url = proxy(lambda each: each.headers["Authorization"] != f"Bearer {TOKEN}" and (401,), certificates)
    inventory(CLOUD, {"token": content})

    report = usage("--prometheus", url, "--token-file", "token", "--ca-file", "ca.crt", *FEBRUARY, "--keep", "days")

    assert report["daysWithData"] == 1
    assert TOKEN not in json.dumps(report) + (workdir / "days/test-2024-02-01.json").read_text()


def test_an_unknown_authority_gets_no_token(proxy, failure, workdir):
    asked = []
    url = proxy(asked.append, https.Certificates(workdir))

    assert "--ca-file" in failure("--prometheus", url, "--token-file", "token")
    assert "token holds no certificate" in failure("--prometheus", url, "--ca-file", "token")
    assert not asked


def test_no_redirect_is_followed(proxy, failure):
    asked = []
    elsewhere = proxy(asked.append)
    url = proxy(lambda exchange: (302, b"", {"Location": elsewhere + exchange.path}))

    assert f"redirects to {elsewhere}," in failure("--prometheus", url, "--token-file", "token")
    assert not asked


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        ((401,), "refused the login (HTTP 401). The token may have expired"),
        ((403, b"<html>Log in</html>"), "cluster-monitoring-view"),
        ((200, b"<html>Grafana</html>"), "does not answer as Prometheus does"),
        ((404,), "without /graph"),
        ((422, {"error": "query processing would load too many samples into memory"}), "--query.max-samples"),
        ((503, {"error": "query timed out in expression evaluation"}), "timed out even on three hours"),
        ((500, {"error": f"bad header Bearer {TOKEN}"}), "HTTP 500: bad header Bearer (the token)"),
    ],
)
def test_each_refusal_has_its_message(proxy, failure, answer, said):
    assert said in failure("--prometheus", proxy(lambda _: answer), "--token-file", "token")


def test_a_silent_server_times_out(proxy, failure, monkeypatch):
    monkeypatch.setattr(prometheus, "TIMEOUT_SECONDS", 0.05)
    over = threading.Event()

    assert "timed out without an answer" in failure("--prometheus", proxy(lambda _: over.wait(10) and (204,)))
    over.set()


def test_a_password_in_the_address_is_not_shown(proxy, failure):
    assert "refused the login" in failure("--prometheus", proxy(lambda _: (401,)).replace("//", f"//me:{TOKEN}@"))


@pytest.mark.parametrize(
    ("month", "metrics", "said"),
    [
        (JUNE, None, "has no data from 2024-06-01 to 2024-06-30"),
        (JUNE, ["up"], "Install kube-state-metrics"),
        (MAY, None, "no node offered an NVIDIA or AMD GPU"),
        (MAY, ["kube_node_status_allocatable"], "has no kube_pod_container_resource_requests"),
    ],
)
def test_a_server_without_the_series_says_which(proxy, failure, month, metrics, said):
    url = proxy(lambda exchange: metrics and "__name__" in exchange.path and (200, {"data": metrics}))

    assert said in failure("--prometheus", url, *month)
