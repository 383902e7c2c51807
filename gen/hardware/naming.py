"""Derives config names from their content, because operators react to a changed label, not to a changed file.

Changing a name drains every node that carries it, so tests freeze these functions' results.
"""

import hashlib

_LABEL_LENGTH = 63


def digest(content: str, length: int = 8) -> str:
    return hashlib.sha256(content.encode()).hexdigest()[:length]


def derived_name(summary: str, content: str) -> str:
    """Return a label value that starts with `summary` and ends with a digest of `content`."""
    suffix = "-" + digest(content)
    return summary[: _LABEL_LENGTH - len(suffix)].rstrip("-.") + suffix
