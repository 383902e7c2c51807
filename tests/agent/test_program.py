"""The agent travels as one ConfigMap for each package, and runs on a stock image."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import gen
from gen.text import limits
from tests.harness.objects import load_all, name_of

ROOT = Path(gen.__file__).parent
MODULES = sorted(path.relative_to(ROOT) for top in ("agent", "core") for path in (ROOT / top).rglob("*.py"))


@pytest.fixture
def config_maps(overlay):
    overlay("pools: {}")
    return {name_of(found): found for found in load_all(Path("overlays/base/agent.yaml").read_text())}


@pytest.fixture
def bundle(config_maps):
    """The program's files as the Deployment mounts them, by their path under /opt/gpugen."""
    objects = (obj for path in Path("overlays/test").rglob("*.yaml") for obj in load_all(path.read_text()))
    (deployment,) = (obj for obj in objects if isinstance(obj, dict) and obj.get("kind") == "Deployment")
    pod = deployment["spec"]["template"]["spec"]
    volumes = {volume["name"]: volume["configMap"]["name"] for volume in pod["volumes"]}
    return {
        Path(mount["mountPath"], file).relative_to("/opt/gpugen"): source
        for mount in pod["containers"][0]["volumeMounts"]
        if volumes[mount["name"]] in config_maps
        for file, source in config_maps[volumes[mount["name"]]]["data"].items()
    }


def test_the_pod_mounts_every_module_of_every_package(bundle, config_maps):
    assert bundle == {module: (ROOT / module).read_text() for module in MODULES}
    assert Path("agent/tasks/__init__.py") in bundle
    assert "__main__.py" in config_maps["gpugen-agent"]["data"], "a run of an earlier release watches this name"


def test_each_config_map_fits_client_side_apply(config_maps):
    for name, config_map in config_maps.items():
        assert limits.applied_bytes(config_map) <= limits.CONFIG_MAP_BYTES, name
    assert {"gpugen-agent", "gpugen-agent-tasks", "gpugen-core"} <= config_maps.keys()


def test_the_unpacked_bundle_imports_every_module_with_nothing_installed(bundle, write, workdir):
    write({Path("opt/gpugen", path): source.encode() for path, source in bundle.items()})
    modules = [".".join(("gpugen", *path.with_suffix("").parts)) for path in bundle if path.stem != "__main__"]
    script = "import sys; sys.path.insert(0, sys.argv[1]); print(len([__import__(name) for name in sys.argv[2:]]))"

    command = [sys.executable, "-I", "-S", "-c", script, workdir / "opt", *modules]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)

    assert (done.stderr, done.stdout) == ("", f"{len(MODULES) - 1}\n")


def test_even_its_late_imports_are_of_the_standard_library_or_itself():
    absolute = set()
    for module in MODULES:
        for node in ast.walk(ast.parse((ROOT / module).read_text())):
            if isinstance(node, ast.Import):
                absolute |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                absolute.add(node.module)

    assert "json" in absolute
    assert {name for name in absolute if name.partition(".")[0] not in sys.stdlib_module_names} == set()
