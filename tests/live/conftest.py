import json
from pathlib import Path
from typing import NamedTuple

import pytest
from ruamel.yaml import YAML

from tests.live.manifests import dump
from tests.overlay import documents


class Imported(NamedTuple):
    text: str
    notes: str
    inventory: dict

    @property
    def pools(self):
        return self.inventory["pools"]

    @property
    def pool(self):
        (pool,) = self.pools.values()
        return pool


@pytest.fixture
def imported(gpugen):
    """Imports these objects and files. Whatever comes out must pass `check`."""

    def imported(*sources):
        files = [source for source in sources if isinstance(source, Path)]
        result = gpugen("import", *files, "-", input=dump(*(source for source in sources if source not in files)))
        assert result.exit_code == 0, result.stderr
        Path("imported.yaml").write_text(result.stdout)
        checked = gpugen("check", "imported.yaml")
        assert checked.exit_code == 0, checked.stdout + result.stdout
        return Imported(result.stdout, result.stderr, YAML(typ="safe", pure=True).load(result.stdout))

    return imported


@pytest.fixture
def verify(gpugen, write):
    """Verifies an inventory's text against objects, and returns each finding as (rule, line, message)."""

    def verify(inventory, *objects, options=()):
        write({"lab.yaml": inventory, "dump.json": dump(*objects)})
        result = gpugen("verify", "lab.yaml", *["--from", "dump.json"] * bool(objects), *options, "--format", "json")
        findings = json.loads(result.stdout)["findings"]
        assert result.exit_code == any(finding["severity"] == "error" for finding in findings)
        return [(finding["rule"], finding["line"], finding["message"]) for finding in findings]

    return verify


@pytest.fixture
def rendered(write, gpugen):
    """The objects for the pools' users, by kind, namespace and name."""

    def rendered(inventory):
        write({"inventories/c.yaml": inventory})
        assert gpugen("render").exit_code == 0
        paths = [path for name in ("kueue", "profiles", "quotas") for path in Path("overlays/c", name).rglob("*.yaml")]
        objects = [obj for path in paths for obj in documents(path.read_text())]
        return {(obj["kind"], obj["metadata"].get("namespace"), obj["metadata"]["name"]): obj for obj in objects}

    return rendered
