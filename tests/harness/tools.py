"""Programs and upstream samples that a checkout may lack."""

import subprocess
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parents[2]
BIN = CHECKOUT / ".tools" / "bin"
UPSTREAM = CHECKOUT.parent / "shared" / "upstream"


def find(program):
    path = BIN / program
    return path if path.exists() else None


def require(program):
    return find(program) or pytest.skip(f"{program} is not in .tools/bin; run scripts/fetch_tools.py")


def find_upstream(name):
    path = UPSTREAM / name
    return path if path.exists() else None


def upstream(name):
    return find_upstream(name) or pytest.skip(f"the upstream sample {name} is not beside this checkout")


def run(program, *args, stdin=None):
    """Return what a program prints; a failure carries its complaint."""
    command = [str(part) for part in (require(program), *args)]
    done = subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=120)
    if done.returncode:
        raise RuntimeError(f"{' '.join(command)} exited with {done.returncode}:\n{done.stderr}")
    return done.stdout
