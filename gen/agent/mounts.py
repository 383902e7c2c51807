"""Reads the ConfigMaps that are mounted in the agent's pod."""

from pathlib import Path

_ROOT = Path(__file__).absolute().parents[1]


def data(folder: Path) -> dict[str, str]:
    """Return a ConfigMap's data. The kubelet swaps `..data` for a new folder in one step, so that is resolved once."""
    folder = (folder / "..data").resolve() if (folder / "..data").exists() else folder
    return {path.name: path.read_bytes().decode() for path in folder.iterdir() if path.is_file()}


def program() -> dict[str, dict[str, str]]:
    """Return the modules of each package of this program, by the name of its ConfigMap."""
    found = (init.parent.relative_to(_ROOT) for init in _ROOT.rglob("__init__.py"))
    packages = [package for package in found if not any(part.startswith("..") for part in package.parts)]
    return {"-".join(("gpugen", *package.parts)): data(_ROOT / package) for package in sorted(packages)}
