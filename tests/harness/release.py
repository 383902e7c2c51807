"""An earlier release of gpugen, taken out of git and run as its own program."""

import shutil
import subprocess
import sys
import tarfile
import textwrap

import pytest

from .tools import CHECKOUT

COMMITS = {"0.1": "988ea76321206576eebb142011f11b770a987918", "0.2": "48dc595a41126b3fdacaae91c7ee238eefa285ea"}


class Release:
    """Skips the test where git or the commit is absent, as in a source archive or a shallow clone."""

    def __init__(self, folder, version="0.1"):
        commit = COMMITS[version]
        self.folder = folder
        folder.mkdir()
        archive = folder / "source.tar"
        if not shutil.which("git"):
            pytest.skip("git is not installed")
        command = ["git", "-C", CHECKOUT, "archive", "--output", archive, commit, "gen", "templates"]
        if subprocess.run(command, capture_output=True).returncode:
            pytest.skip(f"the released commit {commit[:7]} is not in this checkout's history")
        with tarfile.open(archive) as source:
            source.extractall(folder, filter="data")

    def render(self, inventory):
        """Render an inventory, given without its `version`, and return the cluster's overlay."""
        (self.folder / "inventories").mkdir(exist_ok=True)
        (self.folder / "inventories/test.yaml").write_text("version: 1\n" + textwrap.dedent(inventory))
        done = self.run("render")
        assert done.returncode == 0, done.stderr
        return self.folder / "overlays/test"

    def run(self, *arguments):
        # The working directory comes first on the path, ahead of the installed package.
        command = [sys.executable, "-E", "-m", "gen", *arguments]
        return subprocess.run(command, cwd=self.folder, capture_output=True, text=True, timeout=120)
