"""Whole-process time and memory."""

import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

GPUGEN = Path(sys.executable).with_name("gpugen")
# A child's peak memory counts from its parent's size at the fork, so a small process starts it and reports.
_LAUNCHER = """
import os, sys, time
report, *command = sys.argv[1:]
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed gpugen has its bytecode
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawn(command[0], command, os.environ), 0)
open(report, "w").write(f"{time.perf_counter() - start} {usage.ru_maxrss / 1024}")
sys.exit(os.waitstatus_to_exitcode(status))
"""


class Cost(NamedTuple):
    seconds: float
    megabytes: float

    def __str__(self):
        return f"{self.seconds:.2f} s, {self.megabytes:.0f} MB"


def launcher(report):
    """The start of a command that runs the rest of it and writes its cost to `report`."""
    return [sys.executable, "-S", "-c", _LAUNCHER, str(report)]


def reported(report):
    return Cost(*map(float, Path(report).read_text().split()))


def run(*commands):
    """The cost of running these one after another: the sum of their wall times, and the largest peak."""
    costs = []
    with tempfile.NamedTemporaryFile() as report:
        for command in commands:
            done = subprocess.run([*launcher(report.name), *command], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
            if done.returncode:
                sys.exit(f"{command} failed:\n{done.stderr.decode()}")
            costs.append(reported(report.name))
    return Cost(sum(cost.seconds for cost in costs), max(cost.megabytes for cost in costs))


def interleaved(*contenders, rounds=7):
    """Each one's median cost. They take turns, so that a slow spell hits all alike; the first round warms up."""
    results = [[contender() for contender in contenders] for _ in range(rounds + 1)][1:]
    return [Cost(*map(statistics.median, zip(*costs, strict=True))) for costs in zip(*results, strict=True)]
