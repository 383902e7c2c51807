"""Follows a page of the manual as a reader would: saves its files, makes its edits and runs its commands.

| Block | Step |
|---|---|
| `yaml` that starts with `# inventories/NAME` | Save it as that file |
| `diff` | Make this edit in `inventories/prod.yaml` |
| `console` | Run each `$` line, and compare what it prints. `...` stands for any lines, or any part of a line |
"""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from click.testing import CliRunner

from gen.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]
RECIPES = sorted(ROOT.glob("docs/recipes/*.md"))
INVENTORY = Path("inventories/prod.yaml")
# How the output of a command that exits with 1 begins.
FAILURES = ("error", "Failed:")


class Step(NamedTuple):
    kind: str
    text: str
    shown: str = ""


def blocks(page, *languages):
    found = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)
    return [(language, text) for language, text in found if language in languages]


def file_named_in(text):
    match = re.match(r"# (inventories/\S+)\n", text)
    return match and match[1]


def steps(page):
    for language, text in blocks(page, "yaml", "diff", "console"):
        if language == "console":
            for command, shown in re.findall(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", text, re.MULTILINE):
                yield Step("command", command, shown)
        elif language == "diff" or file_named_in(text):
            yield Step(language, text)


def edit(diff):
    lines = diff.splitlines(keepends=True)
    old, new = ("".join(line[1:] for line in lines if line[0] in signs) for signs in (" -", " +"))
    text = INVENTORY.read_text()
    assert text.count(old) == 1, f"this edit does not fit:\n{diff}\n{text}"
    INVENTORY.write_text(text.replace(old, new))


def compare(step, code, output):
    lines = (
        r"(?:.*\n)*" if line == "..." else ".*".join(map(re.escape, re.split(r"(?<!\.)\.{3}(?!\.)", line))) + r"\n"
        for line in step.shown.splitlines() or ["..."]
    )
    assert code == step.shown.startswith(FAILURES), f"$ {step.text}\n{output}"
    assert re.fullmatch("".join(lines), output), f"$ {step.text}\n{output}"


def shell(command):
    portable = command.replace("sed -i ", "sed -i.bak ")  # BSD sed needs a suffix
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "timeout": 120}
    done = subprocess.run(["bash", "-o", "pipefail", "-c", portable], **options)
    return done.returncode, done.stdout


def in_process(command):
    """As `shell`, but a lone `gpugen` command saves the time of starting Python."""
    if not re.fullmatch(r"gpugen [^|>&$]*", command):
        return shell(command)
    result = CliRunner().invoke(main, shlex.split(command)[1:], prog_name="gpugen", catch_exceptions=False)
    return result.exit_code, result.output


def prepare(monkeypatch, folder, kubeconfig=None):
    """Make `folder`/gpus the working directory: an empty clone, with `gpugen` and `oc` on the PATH."""
    (folder / "bin").mkdir()
    (folder / "bin/oc").symlink_to(ROOT / ".tools/bin/kubectl")
    path = [folder / "bin", Path(sys.executable).parent, ROOT / ".tools/bin", os.environ["PATH"]]
    variables = {
        "PATH": os.pathsep.join(map(str, path)),
        "PYTHONPATH": ROOT,
        "KUBECONFIG": kubeconfig or os.environ["KUBECONFIG"],
        "KUBECACHEDIR": folder.parent / "kubectl-cache",
        "COLUMNS": 80,
        "USER": "ada",
        "GIT_CONFIG_GLOBAL": os.devnull,
        **{f"GIT_{role}_{key}": "ada@example.com" for role in ("AUTHOR", "COMMITTER") for key in ("NAME", "EMAIL")},
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.chdir(folder)
    assert shell("git init --bare gpus.git && git clone gpus.git")[0] == 0
    monkeypatch.chdir(folder / "gpus")


class Reader:
    """`after(command)` lets a test play what a command sets off, such as a sync after a push."""

    def __init__(self, page, *, run=in_process, after=lambda command: None):
        self.left, self._run, self._after = list(steps(page)), run, after

    def follow(self, until=None):
        """Take the steps before the next one that holds this text, or else all that are left."""
        while self.left and not (until and until in self.left[0].text):
            self.take()
        assert self.left or not until, f"no step has {until!r}"

    def take(self):
        step = self.left.pop(0)
        if step.kind == "command":
            compare(step, *self._run(step.text))
            self._after(step.text)
        elif step.kind == "diff":
            edit(step.text)
        else:
            file = Path(file_named_in(step.text))
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(step.text, "utf-8")
