"""Every rule's name, severity, reason and cure. The texts are TOML files, here and in the products' folders."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple


class Rule(NamedTuple):
    name: str
    command: str
    """`check` or `verify`."""
    severity: str
    summary: str
    why: str
    cure: str
    waivable: bool = False


def load(folders: Iterable[Path]) -> dict[str, Rule]:
    """Return gpugen's own rules and those in these folders, by name. A file is named after its rules' command."""
    import tomllib

    paths = [path for folder in (Path(__file__).parent, *sorted(folders)) for path in folder.glob("*.toml")]
    return {
        name: Rule(name, path.stem, **fields)
        for path in sorted(paths, key=lambda path: path.stem)
        for name, fields in tomllib.loads(path.read_text("utf-8")).items()
    }
