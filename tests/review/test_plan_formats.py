"""How a plan reads: on one screen, in a comment that fits, and with users' text as text."""

import json
import re

import pytest
from click.testing import CliRunner
from markdown_it import MarkdownIt

from gen.cli import main


def inventory(nodes, mig, **sections):
    pools = {"notebooks": {"gpu": "A100-80GB", "gpusPerNode": 4, "nodes": nodes, "mig": mig}}
    return json.dumps({"version": 1, "pools": pools, **sections})


@pytest.fixture
def reslice(write, monkeypatch):
    """Change the profile of these nodes, given by cluster."""
    monkeypatch.setenv("COLUMNS", "80")

    def reslice(clusters):
        for folder, mig in (("old", "all-1g.10gb"), ("inventories", "all-3g.40gb")):
            write({f"{folder}/{name}.yaml": inventory(nodes, mig) for name, nodes in clusters.items()})

    return reslice


@pytest.mark.parametrize(
    "clusters",
    [
        pytest.param({"prod": ["gpu-[0001-1300].example.com"]}, id="one range"),
        pytest.param({"prod": [f"gpu-{n * 3}.example.com" for n in range(1300)]}, id="a range with gaps"),
        pytest.param({"prod": [f"ip-{n:x}-{n * 7919:x}.example.com" for n in range(1300)]}, id="no pattern"),
        pytest.param({f"site-{n}": [f"gpu-[1-{12 + n % 2 * 2}]"] for n in range(100)}, id="100 clusters"),
    ],
)
def test_1300_nodes_fit_on_one_screen(reslice, gpugen, snapshot, clusters):
    reslice(clusters)
    text = gpugen("plan", "--base", "old").stdout
    assert len(text.splitlines()) <= 24
    assert max(map(len, text.splitlines())) <= 80
    assert "Drains 1,300 nodes" in text
    assert text.count("Drain pool notebooks") == 1
    assert text == snapshot
    changes = json.loads(gpugen("plan", "--base", "old", "--format", "json").stdout)["changes"]
    assert sum(len(change["nodes"]) for change in changes) == 1300


def test_colour_is_for_terminals_that_want_it(reslice, gpugen):
    reslice({"prod": ["n1"]})

    def in_terminal(no_color):
        return CliRunner().invoke(main, ["plan", "--base", "old"], color=True, env={"NO_COLOR": no_color}).stdout

    assert "\x1b[" in in_terminal(None)
    assert "\x1b" not in in_terminal("1") + gpugen("plan", "--base", "old").stdout


def test_a_diff_too_long_for_a_comment_is_named_instead(write, gpugen):
    write({"old/c.yaml": inventory(["a"], "all-1g.10gb")})
    write(
        {
            "inventories/c.yaml": inventory(
                ["gpu-[0001-3000].prod.example.com"], "all-1g.10gb", agent={"schedule": False}
            )
        }
    )
    comment = gpugen("plan", "--base", "old", "--format", "markdown").stdout
    assert len(comment.encode()) < 65_000
    assert "--- a/overlays/c/agent.json" in comment
    assert comment.endswith("</details>\n\n**Left out for length:** the diff of 1 file: `c/nodes/notebooks.json`\n")


def test_a_plan_too_long_for_a_comment_keeps_what_is_disruptive(write, gpugen):
    for site in range(20):
        after = json.loads(inventory(["a"], "all-3g.40gb"))
        after["pools"]["notebooks"]["labels"] = {f"example.com/label-{site}-{n}": "x" * 60 for n in range(35)}
        write({f"old/c{site}.yaml": inventory(["a"], "all-1g.10gb"), f"inventories/c{site}.yaml": json.dumps(after)})
    comment = gpugen("plan", "--base", "old", "--format", "markdown").stdout
    assert 55_000 < len(comment.encode()) < 65_000
    assert "Drain pool notebooks" in comment
    left_out = int(re.search(r"Left out for length:\*\* (\d+) more entries", comment)[1])
    assert comment.count("set label") + left_out == 700


@pytest.mark.parametrize(
    "name",
    [
        "</details> <img src=x> <!--",
        "[a](https://example.com) ![b](c) www.example.com",
        "@everyone #1 :tada: $x$ &amp; ~~a~~ _b_ *c* | \\",
        "``` ` `` ````",
        "[bold red]x\u202e",
    ],
)
def test_users_text_stays_text(write, gpugen, name):
    for folder, display_name in (("old", "Python"), ("inventories", name)):
        runtimes = {"lab": {"base": "py", "pools": ["notebooks"], "displayName": display_name}}
        cloud_pak = {"url": "https://cpd.example.com", "credentialsSecret": "cpd", "runtimes": runtimes}
        write({f"{folder}/c.yaml": inventory(["a"], "all-1g.10gb", cloudPak=cloud_pak)})
    shown = name.replace("\u202e", "")

    tokens = (
        MarkdownIt("commonmark")
        .enable(["table", "strikethrough"])
        .parse(gpugen("plan", "--base", "old", "--format", "markdown").stdout)
    )
    [line] = [token.children for token in tokens if "change displayName" in token.content]
    assert {piece.type for piece in line} == {"text", "code_inline"}
    assert "".join(piece.content for piece in line).endswith(shown)
    assert not re.search(r"[@#$<&]|www\.|:tada", "".join(piece.content for piece in line if piece.type == "text"))
    assert [token.type for token in tokens[-3:]] == ["html_block", "fence", "html_block"]

    text = gpugen("plan", "--base", "old").stdout
    assert shown in " ".join(text.split())
    assert "\u202e" not in text


def test_a_command_that_the_plan_quotes_is_one_piece_of_code(write, gpugen):
    pool = "version: 1\nrollout: {canary: {soak: manual}}\npools: {p: {gpu: A30, gpusPerNode: 1, nodes: [a, b]%s}}"
    write({"old/c.yaml": pool % "", "inventories/c.yaml": pool % ", mig: all-1g.6gb"})

    page = MarkdownIt().render(gpugen("plan", "--base", "old", "--format", "markdown").stdout)

    assert "<code>gpugen resume</code>" in page
