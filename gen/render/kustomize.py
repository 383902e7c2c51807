"""Builds an overlay the way Argo CD does."""

import shutil
from pathlib import Path

from .. import process
from ..errors import Missing

_COMMANDS = (("kustomize", "build"), ("kubectl", "kustomize"), ("oc", "kustomize"))


def build(overlay: Path) -> bytes:
    for command in _COMMANDS:
        if shutil.which(command[0]):
            return process.run([*command, str(overlay.absolute())])
    raise Missing("`gpugen build` needs kustomize, kubectl or oc on PATH. Install one of them.")
