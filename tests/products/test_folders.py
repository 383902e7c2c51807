"""A product is one folder, its templates and one line in the list."""

import json
import re
import shutil
import subprocess
import sys

import pytest

from tests.harness.tools import CHECKOUT
from tests.overlay import Overlay

POOL = "version: 1\npools:\n  a: {gpu: T4, gpusPerNode: 1, nodes: [n1]MORE}\n"


@pytest.mark.parametrize(
    ("product", "words", "exempt"),
    [
        ("conductor", "conductor|egosh", ()),
        (
            "kueue",
            "kueue",
            ("products/profiles", "products/quotas", "text/verify.toml", "agent"),
        ),  # the first two can refer to a queue
        ("profiles", 'hardware.?profile|opendatahub|"profiles",$', ()),
        ("quotas", r'ResourceQuota|"quotas",$', ()),
        (
            "scheduler",
            'IBM\'s scheduler|nodePreference|"scheduler",$',
            ("agent", "core"),
        ),  # the agent has a task for each of these two
        (
            "cloudpak",
            r"cloud.?pak|(?<!container )\bruntimes?\b(?!-required)",
            ("agent", "core/desired.py", "observe/deployed.py", "products/scheduler/verify.toml"),
        ),  # the agent uploads its files, so the digest covers them, which that of 0.2 did not
    ],
)
def test_only_the_list_names_a_product_outside_its_folder(product, words, exempt):
    gen = CHECKOUT / "gen"
    allowed = [gen / "products" / product, *(gen / folder for folder in exempt)]
    files = [path for path in gen.rglob("*") if path.suffix in (".py", ".toml")]
    mentions = [
        (path.relative_to(gen).as_posix(), line.strip())
        for path in files
        if not any(map(path.is_relative_to, allowed))
        for line in path.read_text("utf-8").splitlines()
        if re.search(words, line, re.IGNORECASE)
    ]
    assert mentions == [("products/__init__.py", f'"{product}",')]


def test_render_loads_no_part_of_an_unused_product(write):
    write({"inventories/a.yaml": POOL.replace("MORE", "")})
    script = f"""
import sys
sys.path.insert(0, {str(CHECKOUT)!r})
from gen.cli import main
main(["render"], standalone_mode=False)
print(*sorted(name for name in sys.modules if name.startswith("gen.products.") and name.count(".") > 2))
"""
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert loaded.split() == ["gen.products.nvidia.render"]


BADGES = {
    "gen/products/badges/__init__.py": """
        from ...core.kube.documents import Ref
        from ...inventory.schema import named, number, section, text
        from ...model.products import Kind, Product, Shared

        BOARD = Ref("example.com/v1", "Board", "boards", "")
        PRODUCT = Product(
            key="badges",
            schema=named("", section("", size=number("", default=1))),
            pool_keys={"badge": text("")},
            owns=(Kind("example.com", "Badge"),),
            shared=(Shared("board", BOARD, lambda _: {"board": ("main", "")}, "Install it."),),
        )
    """,
    "gen/products/badges/render.py": """
        from ...core.kube.patches import Field
        from ...model.part import Edit, Part

        def edits(cluster):
            badge = cluster.pools[0].source["badge"]
            yield Edit("board", Field(("metadata", "labels", "example.com/badge"), badge.data), badge.key)
            yield Edit("clusterpolicy", Field(("spec", "badge"), badge.data), badge.key)

        PART = Part(edits=edits)
    """,
}


@pytest.mark.slow
def test_a_new_product_gets_its_rights_plan_and_verify_from_its_declaration(write, workdir):
    for folder in ("gen", "templates"):
        shutil.copytree(CHECKOUT / folder, workdir / folder)
    listed = workdir / "gen/products/__init__.py"
    listed.write_text(listed.read_text().replace("NAMES = (", 'NAMES = ("badges",'))
    common = "argocd: {repoURL: r}\n"
    board = {"apiVersion": "example.com/v1", "kind": "Board", "metadata": {"name": "main"}}
    write(
        {
            **BADGES,
            "old/a.yaml": POOL.replace("MORE", ", badge: tin") + common + "badges: {x: {}}",
            "inventories/a.yaml": POOL.replace("MORE", ", badge: gold") + common + "badges: {x: {size: 2}}",
            "board.json": json.dumps(board),
        }
    )

    def gpugen(*args):
        return subprocess.run([sys.executable, "-m", "gen", *args], capture_output=True, text=True).stdout

    gpugen("render")
    overlay = Overlay(workdir / "overlays/a")
    rule = {"apiGroups": ["example.com"], "resources": ["boards"], "resourceNames": ["main"], "verbs": ["get", "patch"]}
    assert rule in overlay.object("agent.yaml", "ClusterRole")["rules"]
    assert overlay.spec("patches/clusterpolicy.json") == {"badge": "gold"}
    project = Overlay(workdir / "overlays/argocd").object("project.yaml", "AppProject")
    assert {"group": "example.com", "kind": "Badge"} in project["spec"]["namespaceResourceWhitelist"]

    changes = json.loads(gpugen("plan", "--base", "./old", "--format", "json"))["changes"]
    assert [change["summary"] for change in changes] == [
        "Change badges.x.size: 1 -> 2",
        "Change pools.a.badge: tin -> gold",
    ]
    found = json.loads(gpugen("verify", "inventories/a.yaml", "--from", "board.json", "--format", "json"))["findings"]
    assert [(finding["line"], finding["message"]) for finding in found if finding["rule"] == "setting-drift"] == [
        (3, "Board main: metadata.labels.example.com/badge is not set and should be gold")
    ]
