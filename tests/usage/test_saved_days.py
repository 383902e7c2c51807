"""`gpugen usage` without a server: saved days, the size of past devices, the formats, and what is refused."""

import csv
import io
import os
import re
import shutil
from datetime import date, datetime
from pathlib import Path

import pytest

from gen.cli.operating import _dates
from gen.observe import prometheus
from gen.observe.days import Folder
from gen.text.errors import GpugenError
from tests.harness import history
from tests.harness.history import GPU, Node, Pod

POOL = "pools: {all: {gpu: T4, gpusPerNode: 2, nodes: [a]}}"
SAVED = ["--keep", "days", "--month", "2024-01"]


@pytest.fixture
def save(workdir):
    def save(*entries, length=1, **options):
        history.save(Folder(workdir / "days", "test"), date(2024, 1, 1), length, entries, **options)

    return save


def test_a_day_saved_by_0_3_opens(inventory, usage):
    """Never change that file: users have days like it."""
    inventory("pools: {amd: {gpu: MI300X, gpusPerNode: 2, nodes: [b]}}")
    shutil.copytree(Path(__file__).with_name("saved-by-0.3"), "days")

    pools = usage(*SAVED)["pools"]

    assert [[pool[key] for key in ("name", "offered", "held", "idle", "unmeasured", "waited")] for pool in pools] == [
        ["amd", 24, 6, None, 6, 0],
        ["old", 12, 1, 0.5, 0.25, 1],
    ]


@pytest.mark.parametrize(
    ("damage", "said"),
    [
        (lambda text: text[:-40], "is damaged"),
        (lambda text: "", "is damaged"),
        (lambda text: "[" * 100_000, "is damaged"),
        (lambda text: text.replace('"end":288', '"end":2880'), "is damaged"),
        (lambda text: text.replace('"count":1', '"count":-1'), "is damaged"),
        (lambda text: text.replace('"count":1,"node"', '"count":1,"nod"'), "is damaged"),
        (lambda text: text.replace("2024-01-02", "2024-01-01"), "holds another day"),
        (lambda text: text.replace('"version":1', '"version":2'), "was saved by a later release"),
    ],
)
def test_a_damaged_day_is_named_and_the_rest_are_read(inventory, save, usage, workdir, damage, said):
    inventory(POOL)
    save(Node("a", {GPU: 2}, 0, 72), Pod("team/pod", "a", 0, 72), length=3)
    file = workdir / "days/test-2024-01-02.json"
    file.write_text(damage(file.read_text()))

    report = usage(*SAVED)

    assert (report["daysWithData"], report["pools"][0]["held"]) == (2, 48)
    assert report["notes"][0].startswith(f"days/test-2024-01-02.json {said}")


def test_an_interrupted_save_leaves_the_earlier_file(save, workdir, monkeypatch):
    save(Node("a", {GPU: 2}, 0, 24))
    before = {file: file.read_bytes() for file in (workdir / "days").iterdir()}
    monkeypatch.setattr(os, "fsync", lambda _: os.close(-1))

    with pytest.raises(OSError):
        save(Node("b", {GPU: 2}, 0, 24))

    assert {file: file.read_bytes() for file in (workdir / "days").iterdir()} == before


@pytest.mark.parametrize(
    ("today", "then", "gpus"),
    [
        ("gpu: A100-80GB, mig: all-1g.10gb", {GPU: 4}, 1),
        ("gpu: A100-80GB, mig: all-1g.10gb", {GPU: 12}, 2 / 7),
        ("gpu: A100-80GB, mig: all-1g.10gb", {GPU: 21}, 1 / 7),
        ("gpu: A100-80GB, mig: all-4g.40gb", {GPU: 4}, 4 / 7),
        ("gpu: A100-80GB, mig: all-1g.10gb, timeSlicing: 2", {GPU: 56}, 1 / 14),
        ("gpu: A100-80GB", {GPU: 3}, 1),
        ("gpu: A100-80GB", {GPU: 28}, 1 / 7),
        ("gpu: A100-80GB", {GPU: 20}, 1 / 5),
        ("gpu: A100-80GB", {"nvidia.com/gpu.shared": 8}, 1 / 2),
        ("gpu: A100-80GB", {"nvidia.com/mig-3g.40gb": 4, GPU: 2}, 3 / 7),
        ("gpu: A100-80GB", {GPU: 2, "nvidia.com/mig-3g.40gb": 4}, 1),
        ("gpu: A100-80GB", {"nvidia.com/mig-1g.10gb.shared": 84}, 1 / 21),
        ("gpu: A100-80GB, timeSlicing: 4", {GPU: 8}, 1 / 2),
        ("gpu: A30", {"nvidia.com/mig-2g.12gb": 8}, 1 / 2),
        ("gpu: T4", {GPU: 12}, 1 / 3),
        ("gpu: MI300X", {"amd.com/gpu": 32}, 1 / 8),
        ("gpu: MI300X", {"amd.com/cpx_nps4": 32}, 1 / 8),
        ("gpu: MI300X, partition: CPX/NPS4", {"amd.com/gpu": 4}, 1),
    ],
)
def test_a_device_counts_at_the_size_it_had_then(inventory, save, usage, today, then, gpus):
    inventory(f"pools: {{all: {{{today}, gpusPerNode: 4, nodes: [a]}}}}")
    save(Node("a", then, 0, 24), Pod("team/pod", "a", 0, 1, 1, next(iter(then))))

    assert usage(*SAVED)["pools"][0]["held"] == pytest.approx(gpus, abs=1e-4)


def test_a_pod_holds_its_gpu_while_the_device_plugin_restarts(inventory, save, usage):
    inventory(POOL)
    save(Node("a", {GPU: 2}, 1, 10), Node("a", {GPU: 2}, 12, 20), Pod("team/pod", "a", 0, 24))

    assert [(pool["offered"], pool["held"]) for pool in usage(*SAVED)["pools"]] == [(34, 24)]


def test_a_pool_for_virtual_machines_has_unknown_figures(inventory, save, usage):
    vms = "{gpu: T4, gpusPerNode: 2, nodes: [b], labels: {nvidia.com/gpu.workload.config: vm-passthrough}}"
    inventory(f"{POOL.removesuffix('}')}, vms: {vms}}}")
    save(Node("a", {GPU: 2}, 0, 24))

    assert [(pool["offered"], pool["held"]) for pool in usage(*SAVED)["pools"]] == [(48, 0), (None, None)]


def test_waiting_that_is_in_no_pools_figure_is_noted(inventory, save, usage):
    inventory(POOL.removesuffix("}") + ", other: {gpu: T4, gpusPerNode: 2, nodes: [b]}}")
    save(Node("a", {GPU: 2}, 0, 24), Node("b", {GPU: 2}, 0, 24), Pod("team/never", None, 0, 5, 2))

    report = usage(*SAVED)

    assert [pool["waited"] for pool in report["pools"]] == [0, 0]
    assert "10.0 GPU-hours of waiting" in report["notes"][0]


def test_names_stay_text_in_a_spreadsheet(inventory, save, gpugen):
    names = ["=1+2", "+1", "-1", "@a", "007", "1e5", "2024-01", "mar-1", "true", 'a,"b"', "market"]
    inventory(POOL)
    save(Node("a", {GPU: 2}, 0, 24), *(Pod(f"{name}/pod", "a", hour, hour + 0.5) for hour, name in enumerate(names)))

    text = gpugen("usage", "inventories/test.yaml", *SAVED, "--format", "csv").stdout
    rows = list(csv.DictReader(io.StringIO(text)))

    assert {row["namespace"] for row in rows} == {*(f"'{name}" for name in names[:-2]), *names[-2:]}
    assert {(row["held"], row["idle"], row["coverage"]) for row in rows} == {("0.5", "", "0.0323")}


def test_the_page_stands_alone_and_draws_the_figures(inventory, save, gpugen):
    inventory(POOL)
    pods = Pod("<b>x/idle", "a", 0, 12), Pod("<b>x/waits", None, 6, 12)
    save(Node("a", {GPU: 2}, 0, 24), *pods, activity=lambda _, steps: "I" * steps)

    page = gpugen("usage", "inventories/test.yaml", *SAVED, "--format", "html").stdout

    assert "<b>x" not in page and "&lt;b&gt;x/idle" in page
    assert not re.search(r"url\(|@import|https?:|<script", page)
    paths = dict(re.findall(r'<path class="(\w+)" d="(.*?)"', page))
    gpus = {name: [4 - 0.04 * float(y) for y in re.findall(r"V([0-9.]+)h1", path)][:5] for name, path in paths.items()}
    assert (gpus["used"], gpus["idle"]) == ([0] * 5, [1, 1, 0, 0, 0])
    assert (gpus["waiting"], gpus["missing"]) == ([1, 2, 0, 0, 0], [0, 0, 0, 0, 4])


@pytest.mark.parametrize(
    ("days", "month", "first", "last"),
    [
        (None, None, "2024-02-09", "2024-03-09"),
        (1, None, "2024-03-09", "2024-03-09"),
        (None, 3, "2024-03-01", "2024-03-09"),
    ],
)
def test_only_days_that_have_ended_count(days, month, first, last):
    dates = _dates(days, month and datetime(2024, month, 1), date(2024, 3, 10))

    assert (str(dates[0]), str(dates[-1])) == (first, last)


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ([], "give --prometheus URL, or --keep"),
        (["--keep", "days", "--days", "3", "--month", "2024-01"], "not both"),
        (["--keep", "days", "--month", "9999-12"], "has ended yet"),
        (["--keep", "days", "--days", "100000"], "731"),
        (SAVED, "days has no usable day of test from 2024-01-01 to 2024-01-31"),
        (["--prometheus", "no address"], "such as http://"),
    ],
)
def test_wrong_usage_is_refused(inventory, gpugen, arguments, said):
    inventory(POOL)

    result = gpugen("usage", "inventories/test.yaml", *arguments)

    assert result.exit_code and said in result.stderr


@pytest.mark.parametrize("content", [b"", b"Bearer secret", b'"secret"', b"secret\nsecret", "secret".encode("utf-16")])
def test_a_file_that_is_not_just_a_token_is_refused_unshown(tmp_path, content):
    (tmp_path / "token").write_bytes(content)

    with pytest.raises(GpugenError) as refusal:
        prometheus.read_token(tmp_path / "token")

    assert "secret" not in str(refusal.value).removeprefix(str(tmp_path))


def test_a_token_goes_unencrypted_only_to_this_machine():
    hosts = ["localhost", "127.0.0.1", "::1", "localhost.example", "127.0.0.1.example"]

    assert list(map(prometheus.is_loopback, hosts)) == [True, True, True, False, False]
