"""Every rule's name, severity, reason and cure. The texts are TOML files, here and in the products' folders."""

import functools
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


@functools.cache
def load() -> dict[str, Rule]:
    import tomllib

    here = Path(__file__).parent
    paths = [*here.glob("*.toml"), *sorted(here.parent.glob("products/*/*.toml"))]
    return {
        name: Rule(name, path.stem, **fields)
        for path in sorted(paths, key=lambda path: path.stem)
        for name, fields in tomllib.loads(path.read_text("utf-8")).items()
    }
