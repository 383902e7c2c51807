"""gpugen's own version numbers: how they are recorded, compared and worded."""

from .. import __version__

ANNOTATION = "gpugen/version"
"""The annotation that records the version on the ConfigMaps of the agent's program."""
PATTERN = r"[0-9]{1,6}\.[0-9]{1,6}\.[0-9]{1,6}"


def is_newer(version: str) -> bool:
    """Return whether this version, which matches `PATTERN`, came after the gpugen that is running."""
    return _numbers(version) > _numbers(__version__)


def short(version: str = __version__) -> str:
    """Return `0.2` for 0.2.0."""
    return version.removesuffix(".0")


def _numbers(version: str) -> list[int]:
    return [int(part) for part in version.split(".")]
