"""Config names that derive from content, because operators react to a changed label and not to a changed file.

A name that changes drains every node that carries it. Tests freeze these functions' results.
"""

import hashlib

_LABEL_LENGTH = 63


def digest(content: str, length: int = 8) -> str:
    return hashlib.sha256(content.encode()).hexdigest()[:length]


def derived_name(summary: str, content: str) -> str:
    """A label value that reads like `summary` and differs whenever `content` does."""
    suffix = "-" + digest(content)
    return summary[: _LABEL_LENGTH - len(suffix)].rstrip("-.") + suffix
