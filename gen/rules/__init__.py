"""Every rule's name, severity, reason and cure. The texts are in the TOML files beside this one."""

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

    return {
        name: Rule(name, path.stem, **fields)
        for path in sorted(Path(__file__).parent.glob("*.toml"))
        for name, fields in tomllib.loads(path.read_text("utf-8")).items()
    }
