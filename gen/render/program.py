"""Packs the agent's source into ConfigMaps: one for each package, because a ConfigMap has no folders."""

import functools
from pathlib import Path

_ROOT = Path(__file__).parents[1]


@functools.cache
def packages() -> dict[str, str]:
    """Return each package's folder under `gen`, by the name of its ConfigMap."""
    found = sorted(init.parent for top in ("agent", "core") for init in (_ROOT / top).rglob("__init__.py"))
    folders = [folder.relative_to(_ROOT).as_posix() for folder in found]
    return {f"gpugen-{folder.replace('/', '-')}": folder for folder in folders}


def sources() -> dict[str, dict[str, str]]:
    """Return the text of each package's modules, by the name of its ConfigMap."""
    return {
        name: {path.name: path.read_text("utf-8") for path in sorted((_ROOT / folder).glob("*.py"))}
        for name, folder in packages().items()
    }
