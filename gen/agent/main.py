"""The agent's command line. It loops, or makes one run. That exits with 1 if a person is needed, and else with 0."""

import argparse
import logging
import os
import signal
import sys
from pathlib import Path
from typing import NoReturn

from ..core.desired import Desired
from ..core.kube import names
from ..core.kube.reasons import Reason, Refused
from .api import Api, ApiError, Https
from .clock import Clock
from .loop import Loop
from .reporter import Reporter
from .run import Answers, make_run
from .runner import ROOT, Pace, Runner, Superseded, mounted_data, program

log = logging.getLogger(__name__)

_SERVICE_ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount"


class Terminated(BaseException):
    """SIGTERM has arrived. All progress is stored on the cluster, so the run can stop at any point."""


class _EscapingFormatter(logging.Formatter):
    """Escapes control characters, so that text from the cluster cannot control a terminal or forge a line."""

    def format(self, record: logging.LogRecord) -> str:
        line = super().format(record)
        return "".join(each if each.isprintable() else each.encode("unicode_escape").decode() for each in line)


def start_log(*, is_dry_run: bool) -> None:
    line = f"%(asctime)s %(levelname)s {'(dry run) ' if is_dry_run else ''}%(message)s"
    handler = logging.StreamHandler(sys.stdout)
    handler.setFormatter(_EscapingFormatter(line, datefmt="%H:%M:%S"))
    logging.basicConfig(level=logging.INFO, handlers=[handler])


def main() -> int:
    parser = argparse.ArgumentParser(prog="gpugen-agent", description="Make the cluster match its desired state.")
    parser.add_argument("--ready", type=Path, metavar="FILE", help="keep this file for as long as the pod is ready")
    parser.add_argument("--once", action="store_true", help="make one run, and exit")
    parser.add_argument("--dry-run", action="store_true", help="print one run's edits, and make none")
    arguments = parser.parse_args()
    start_log(is_dry_run=arguments.dry_run)
    signal.signal(signal.SIGTERM, _terminate)
    signal.signal(signal.SIGINT, _terminate)
    try:
        return _run(arguments)
    except (Refused, OSError) as error:
        log.error("%s", error.reason if isinstance(error, Refused) else error)
        return 1
    except Terminated:
        log.warning("stopped by a signal; the next run carries on from here")
        return 128 + signal.SIGTERM


def _run(arguments: argparse.Namespace) -> int:
    environment = os.environ
    if "KUBERNETES_SERVICE_HOST" not in environment:
        raise OSError("KUBERNETES_SERVICE_HOST is not set. The agent runs in a pod, as the overlay's Deployment.")
    mounts = _mounts()
    files = mounted_data(ROOT / "plan")
    members = {key: text for folder in ROOT.glob(f"{names.MEMBERS}-*") for key, text in mounted_data(folder).items()}
    desired = Desired.parse(files | members)
    transport = Https(
        environment["KUBERNETES_SERVICE_HOST"],
        int(environment.get("KUBERNETES_SERVICE_PORT", "443")),
        Path(environment.get("GPUGEN_SERVICE_ACCOUNT", _SERVICE_ACCOUNT)),
    )
    clock = Clock()
    api = Api(transport, clock, dry_run=arguments.dry_run)
    variables = {name: f"GPUGEN_{name.upper()}" for name in Pace._fields}
    pace = Pace(**{name: float(environment[key]) for name, key in variables.items() if key in environment})
    log.info("%s", Reason("Started", f"{clock.now():%Y-%m-%d} (UTC), desired state {desired.digest}"))
    runner = Runner(api, clock, desired.namespace, {names.PLAN: files} | program(), pace)
    if arguments.once or arguments.dry_run:
        try:
            return run_once(desired, runner, ROOT / "credentials")
        except (Refused, ApiError):  # the run has logged it
            return 1
    Loop(desired, runner, ROOT / "credentials", arguments.ready).run(until=lambda: _mounts() != mounts)
    # A merge replaces the pod. This is for the rest: a new Secret, or files that were stale when the pod started.
    log.info("starting again, as the mounted files have changed")
    return os.execv(sys.executable, sys.orig_argv)


def run_once(desired: Desired, runner: Runner, credentials: Path | None) -> int:
    """Make one run, and return the exit code."""
    try:
        ending = make_run(desired, runner, Reporter(runner.api, runner.clock, desired), credentials, Answers())
    except Superseded:
        return 0 if desired.scheduled else 1
    return 0 if ending.has_succeeded else 1


def _mounts() -> set[Path]:
    """Return the folders that hold the mounted files. The kubelet makes a new one whenever their content changes."""
    return {link.resolve() for link in ROOT.rglob("..data")}


def _terminate(_number: int, _frame: object) -> NoReturn:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    raise Terminated
