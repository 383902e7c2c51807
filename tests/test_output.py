"""Control characters: an inventory may hold none, and none from elsewhere reaches a terminal or an annotation."""

import json
import re

import pytest
from click.testing import CliRunner

from gen.cli import main

TITLE = "\x1b]0;title\x07"
"""Sets a terminal's title."""
QUOTA = """
    pools:
      a: {gpu: T4, gpusPerNode: 1, nodes: [n1]}
    quotas:
      lab: {pools: {a: 1}, description: TEXT}
"""


def in_terminal(*arguments):
    """Return all that a command sends to a terminal, but for gpugen's own colours."""
    result = CliRunner().invoke(main, arguments, color=True, catch_exceptions=False)
    return re.sub(r"\x1b\[(0|1|2|3[0-7])(;3[0-7])?m", "", result.stdout + result.stderr)


@pytest.mark.parametrize("character", ["\0", "\x1b", "\x7f", "\x85", "\x93", "\ufffe"], ids=ascii)
def test_an_escaped_control_character_is_refused_with_its_line(check, character):
    [finding] = check(QUOTA.replace("TEXT", json.dumps(f"a{character}b")))
    assert (finding.severity, finding.line) == ("error", 4)
    assert f"U+{ord(character):04X}" in finding.message


def test_a_control_character_is_found_in_a_key_of_an_extended_file(check):
    [finding] = check("extends: common/a.yaml", {"inventories/common/a.yaml": 'pools: {}\nquotas: {"a\\x93": {}}'})
    assert (finding.file, finding.line) == ("inventories/common/a.yaml", 2)
    assert "U+0093" in finding.message


@pytest.mark.parametrize("text", ["a\tb\r\nc\n", "a\xa0b\u200dc \u2019 \U0001f600", "a\u2028b\ufeffc"], ids=ascii)
def test_other_text_comes_through_kustomize_unchanged(overlay, text):
    objects = overlay(QUOTA.replace("TEXT", json.dumps(text))).build()
    [quota] = [found for (kind, _), found in objects.items() if kind == "ResourceQuota"]
    assert text in quota["metadata"]["annotations"].values()


@pytest.mark.parametrize("format_", ["text", "github"])
def test_a_finding_cannot_steer_a_terminal(inventory, format_):
    inventory("pools: !<a%1B%5D0;title%07%1B%5B8m> {}")
    shown = in_terminal("check", "--format", format_)
    assert "title" in shown
    assert not re.search("[\x1b\x07]", shown)


@pytest.mark.parametrize("command", [["render", "-o"], ["check"], ["build"], ["explain"], ["init"]], ids=" ".join)
def test_a_name_in_a_message_cannot_steer_a_terminal(inventory, command):
    inventory("pools: {}")
    shown = in_terminal(*command, f"a{TITLE}\x1b[8m")
    assert "title" in shown
    assert not re.search("[\x1b\x07]", shown)


def test_an_edited_overlay_cannot_steer_a_terminal(overlay):
    (overlay("pools: {}").path / "kustomization.yaml").write_text(f"# {TITLE}\x1b[8m\n")
    shown = in_terminal("render", "--check")
    assert "title" in shown
    assert not re.search("[\x1b\x07]", shown)
