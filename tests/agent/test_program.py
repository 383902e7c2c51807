"""The agent travels in a ConfigMap and runs on a stock image."""

import ast
import json
import sys
from pathlib import Path

from gen import agent
from tests.harness.objects import load_all

SOURCES = sorted(Path(agent.__file__).parent.glob("*.py"))
ANNOTATION_LIMIT = 256 * 1024


def imports(source):
    """With the leading dots of a relative one."""
    for node in ast.walk(ast.parse(source.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield "." * node.level + (node.module or "")


def test_it_imports_only_the_standard_library_and_itself():
    own = {".", *(f".{source.stem}" for source in SOURCES)}
    others = {name for source in SOURCES for name in imports(source)} - own

    assert "json" in others
    assert {name for name in others if name.partition(".")[0] not in sys.stdlib_module_names} == set()


def test_its_config_map_holds_every_file_and_fits_client_side_apply(gpugen, write):
    write({"inventories/lab.yaml": "version: 1\npools: {}\n"})
    assert gpugen("render").exit_code == 0

    (config_map,) = load_all(Path("overlays/base/agent.yaml").read_text())

    assert config_map["data"] == {source.name: source.read_text() for source in SOURCES}
    last_applied = json.dumps(config_map)
    escapes = 5 * sum(map(last_applied.count, "<>&"))  # Go writes each of these as \u00XX
    assert len(last_applied) + escapes < ANNOTATION_LIMIT
