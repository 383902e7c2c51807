"""The manual's inventories, commands and links."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import click
import pytest

from gen.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, *languages):
    found = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)
    return [(language, text) for language, text in found if language in languages]


def file_named_in(text):
    """A block that starts with a comment such as `# inventories/prod.yaml` is that file."""
    match = re.match(r"# (inventories/\S+)\n", text)
    return match and match[1]


def pages_with(language, pattern=""):
    pages = [
        page for page in PAGES if any(re.search(pattern, text, re.MULTILINE) for _, text in blocks(page, language))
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
@pages_with("console")
def test_sessions_print_what_the_page_shows(page, write):
    environment = os.environ | {
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), str(ROOT / ".tools/bin"), os.environ["PATH"]]),
        "KUBECONFIG": os.devnull,
        "GIT_CONFIG_GLOBAL": os.devnull,
        **{f"GIT_{role}_{key}": "reader@example.com" for role in ("AUTHOR", "COMMITTER") for key in ("NAME", "EMAIL")},
    }
    subprocess.run(["git", "init", "-q"], check=True, env=environment)
    for language, text in blocks(page, "yaml", "console"):
        if name := file_named_in(text):
            write({name: text})
        for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", text * (language == "console"), re.MULTILINE):
            portable = command.replace("sed -i ", "sed -i.bak ")  # BSD sed needs a suffix
            done = subprocess.run(
                ["bash", "-c", portable], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, env=environment
            )
            assert bool(done.returncode) == shown.startswith("error"), f"{command}\n{done.stdout}"
            pattern = ".*".join(map(re.escape, re.split(r"(?m)^\.\.\.\n", shown))) or ".*"
            assert re.fullmatch(pattern, done.stdout, re.DOTALL), f"{command}\n{done.stdout}"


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
