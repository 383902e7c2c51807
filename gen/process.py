"""The one place that starts other programs."""

import shlex
import subprocess
from collections.abc import Sequence
from pathlib import Path

from .text.errors import GpugenError, Missing


class CommandFailed(GpugenError):
    def __init__(self, command: Sequence[str], reason: str, stderr: bytes | None) -> None:
        self.stderr = (stderr or b"").decode(errors="replace").strip()
        super().__init__(f"`{shlex.join(command)}` {reason}\n{self.stderr}".rstrip())


def run(command: Sequence[str], *, cwd: Path | None = None, stdin: bytes = b"", timeout: float = 120) -> bytes:
    """Run a program without a shell and return what it printed."""
    try:
        done = subprocess.run(command, cwd=cwd, input=stdin, capture_output=True, timeout=timeout, check=False)
    except FileNotFoundError:
        raise Missing(f"{command[0]} is not on PATH; install it and try again") from None
    except subprocess.TimeoutExpired as expired:
        raise CommandFailed(command, f"did not finish within {timeout:g} s", expired.stderr) from None
    if done.returncode:
        raise CommandFailed(command, f"exited with {done.returncode}", done.stderr)
    return done.stdout
