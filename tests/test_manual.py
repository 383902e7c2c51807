"""The manual's inventories, commands and links."""

import re
import shlex
import textwrap

import click
import pytest

from gen.cli import main
from tests import manual
from tests.manual import PAGES, RECIPES, ROOT, blocks, file_named_in

TUTORIAL = ROOT / "docs/tutorial.md"
NOT_RUN = {"argocd app delete gpugen-prod"}
"""The recipes' commands that need a real OpenShift or Argo CD."""


def pages_with(language, pattern="", but=()):
    pages = [
        page
        for page in PAGES
        if page not in but and any(re.search(pattern, text, re.MULTILINE) for _, text in blocks(page, language))
    ]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@pages_with("yaml", "^pools:")
def test_inventories_have_no_findings(page, write, gpugen):
    for number, (_, text) in enumerate(blocks(page, "yaml")):
        if name := file_named_in(text):
            write({name: text})
        elif re.search("^pools:", text, re.MULTILINE):
            write({f"inventories/block-{number}.yaml": text if "version:" in text else "version: 1\n" + text})

    result = gpugen("check", "--strict")

    assert result.exit_code == 0, result.stdout


@pytest.mark.slow
@pages_with("console", but=[TUTORIAL, *RECIPES])
def test_transcripts_print_what_the_page_shows(page, monkeypatch, tmp_path):
    """The tutorial and the recipes need a cluster, so tests/cluster follows those."""
    manual.prepare(monkeypatch, tmp_path)
    manual.Reader(page).follow()


@pytest.mark.parametrize("page", RECIPES, ids=lambda page: page.name)
def test_every_command_of_a_recipe_is_run(page):
    """A command is run if it is in a `console` block. One that the prose mentions must begin a command in one."""
    assert f"def test_{page.stem.replace('-', '_')}(recipe" in (ROOT / "tests/cluster/test_recipes.py").read_text()
    assert f"(recipes/{page.name})" in (ROOT / "docs/README.md").read_text("utf-8")
    run = [step.text for recipe in RECIPES for step in manual.steps(recipe) if step.kind == "command"]
    rest = re.sub(r"(?ms)^```(console|diff)\n.*?^```", "", page.read_text("utf-8"))
    rest = re.sub(r"(?ms)^```\w*\n(.*?)^```", lambda block: textwrap.indent(block[1], "    "), rest)

    mentioned = re.findall(r"(?:`|^ {4,}(?:\$ )?)((?:gpugen|oc|kubectl|argocd) [^`\n]*)", rest, re.MULTILINE)

    assert {text for text in mentioned if not any(command.startswith(text) for command in run)} <= NOT_RUN


def test_other_commands_have_the_options_that_are_shown():
    texts = [text for page in PAGES for _, text in blocks(page, "sh", "text", "yaml")]
    lines = re.findall(r"(?:^[ $-]*|\| )gpugen ([a-z][^|>#\n]*)", "".join(texts).replace("\\\n", ""), re.MULTILINE)
    assert lines
    for line in lines:
        name, *arguments = shlex.split(line)
        command = main.get_command(click.Context(main), name)
        assert command, line
        command.make_parser(click.Context(command)).parse_args(arguments)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    broken = []
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{path}#{anchor}")
    assert broken == []


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
