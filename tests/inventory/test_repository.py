"""An inventory reads the files of its own repository, and no others."""

import pytest

INVENTORY = "repo/inventories/test.yaml"
USES = [
    "extends: PATH",
    "scheduler: {baseFile: PATH}",
    "conductor: {services: {s: {baseFile: PATH}}}",
    "cloudPak: {runtimes: {r: {baseFile: PATH, pools: [a]}}}",
]


@pytest.fixture(autouse=True)
def repository(write, workdir):
    write({"repo/.git/config": "private: [", "elsewhere/private.yaml": "private: [", "elsewhere/.git/HEAD": ""})
    (workdir / "repo/link").symlink_to(workdir / "elsewhere")


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize(
    "path", ["../../elsewhere/private.yaml", "WORKDIR/elsewhere/private.yaml", "../link/private.yaml", "../.git/config"]
)
def test_a_named_file_outside_is_not_read(write, workdir, findings, use, path):
    section = use.replace("PATH", path.replace("WORKDIR", str(workdir)))
    write({INVENTORY: f"version: 1\npools: {{a: {{gpu: T4, gpusPerNode: 1, nodes: []}}}}\n{section}"})
    assert [(finding.rule, finding.file, finding.line) for finding in findings(INVENTORY)] == [
        ("outside-repository", INVENTORY, 3)
    ]


@pytest.mark.parametrize(("link", "target"), [(INVENTORY, "elsewhere/private.yaml"), ("repo/inventories", "elsewhere")])
def test_an_inventory_or_its_folder_cannot_be_a_link_out(workdir, gpugen, link, target):
    (workdir / link).parent.mkdir(exist_ok=True)
    (workdir / link).symlink_to(workdir / target)
    output = gpugen("check", "repo/inventories").stdout
    assert "error[outside-repository]" in output
    assert "private: [" not in output


def test_links_within_the_repository_and_to_it_are_followed(write, workdir, findings):
    write({"repo/shared/v1.yaml": "{version: 1, pools: {}}", "repo/sites/eu/test.yaml": "extends: ../../current.yaml"})
    (workdir / "repo/current.yaml").symlink_to("shared/v1.yaml")
    (workdir / "shortcut").symlink_to("repo")
    assert findings("repo/sites/eu") == findings("shortcut/sites/eu") == []


def test_a_link_that_loops_is_unreadable(write, workdir, findings):
    write({INVENTORY: "extends: ../loop"})
    (workdir / "repo/loop").symlink_to("loop")
    assert [finding.rule for finding in findings(INVENTORY)] == ["unreadable-file"]
