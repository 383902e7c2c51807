"""Says what a change of gpugen's own version does, apart from any change to the inventories."""

from collections.abc import Sequence

from ... import versions
from ...render import folder
from ...wording import count, listing
from .changes import Change, Kind


def change(before: str, files: Sequence[folder.Change], disrupted: Sequence[str]) -> Change:
    """Return the plan's entry for it. `files` and `disrupted` are what the new version alone would change and stop."""
    effect = f"disrupts {listing(disrupted, most=6)}" if disrupted else "drains nothing"
    paths = listing(sorted({file.path for file in files if file.overlay != folder.BASE}), most=6)
    details = [f"It changes {count(len(files), 'file')}: the agent's program{f', {paths}' if paths else ''}."]
    if versions.is_newer(before):
        details.append(f"This is a downgrade. Unless you mean it, install gpugen {versions.short(before)}.")
    kind = Kind.ATTENTION if disrupted or versions.is_newer(before) else Kind.OTHER
    return Change(kind, f"gpugen {versions.short(before)} -> {versions.short()}: {effect}", tuple(details))
