"""The agent's command line. It loops, or makes one run. That exits with 1 if a person is needed, and else with 0."""

import argparse
import logging
import os
import re
import signal
import sys
from pathlib import Path
from typing import NoReturn

from ..core.desired import Desired
from ..core.kube import names
from ..core.kube.reasons import Reason
from .api import Api, Clock, Https
from .run import Agent, log_failure
from .runner import Pace, Runner

log = logging.getLogger(__name__)

_ROOT = Path(__file__).absolute().parents[1]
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
    except OSError as error:
        log.error("%s", error)
        return 1
    except Exception as error:
        log_failure(error)
        return 1
    except Terminated:
        log.warning("stopped by a signal; the next run carries on from here")
        return 128 + signal.SIGTERM


def _run(arguments: argparse.Namespace) -> int:
    if "KUBERNETES_SERVICE_HOST" not in os.environ:
        raise OSError("KUBERNETES_SERVICE_HOST is not set. The agent runs in a pod, as the overlay's Deployment.")
    mounts = _mounts()
    plan = _mounted_data(_ROOT / "plan")
    members = {key: text for folder in _ROOT.glob(f"{names.MEMBERS}-*") for key, text in _mounted_data(folder).items()}
    desired = Desired.parse(plan | members)
    clock = Clock()
    api = Api(_transport(), clock, dry_run=arguments.dry_run)
    runner = Runner(api, clock, desired.namespace, {names.PLAN: plan} | _program(), _pace())
    log.info("%s", Reason("Started", f"{clock.now():%Y-%m-%d} (UTC), desired state {desired.digest}"))
    agent = Agent(desired, runner, _ROOT / "credentials", arguments.ready, replica_set(os.environ.get("HOSTNAME", "")))
    if arguments.once or arguments.dry_run:
        return agent.run_once()
    agent.loop(until=lambda: _mounts() != mounts)
    # A merge replaces the pod. This is for the rest: a new Secret, or files that were stale when the pod started.
    log.info("starting again, as the mounted files have changed")
    return os.execv(sys.executable, sys.orig_argv)


def replica_set(pod: str) -> str:
    """Return the ReplicaSet of the Deployment's pod that has this name. Empty for any other name."""
    match = re.fullmatch(rf"({names.AGENT}-\w+)-\w+", pod)
    return match[1] if match else ""


def _transport() -> Https:
    host, port = os.environ["KUBERNETES_SERVICE_HOST"], int(os.environ.get("KUBERNETES_SERVICE_PORT", "443"))
    return Https(host, port, Path(os.environ.get("GPUGEN_SERVICE_ACCOUNT", _SERVICE_ACCOUNT)))


def _pace() -> Pace:
    variables = {name: f"GPUGEN_{name.upper()}" for name in Pace._fields}
    return Pace(**{name: float(os.environ[key]) for name, key in variables.items() if key in os.environ})


def _mounted_data(folder: Path) -> dict[str, str]:
    """Return a ConfigMap's data. The kubelet swaps `..data` for a new folder in one step, so that is resolved once."""
    folder = (folder / "..data").resolve() if (folder / "..data").exists() else folder
    return {path.name: path.read_bytes().decode() for path in folder.iterdir() if path.is_file()}


def _program() -> dict[str, dict[str, str]]:
    """Return the modules of each package of this program, by the name of its ConfigMap."""
    found = (init.parent.relative_to(_ROOT) for init in _ROOT.rglob("__init__.py"))
    packages = [package for package in found if not any(part.startswith("..") for part in package.parts)]
    return {"-".join(("gpugen", *package.parts)): _mounted_data(_ROOT / package) for package in sorted(packages)}


def _mounts() -> set[Path]:
    """Return the folders that hold the mounted files. The kubelet makes a new one whenever their content changes."""
    return {link.resolve() for link in _ROOT.rglob("..data")}


def _terminate(_number: int, _frame: object) -> NoReturn:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    raise Terminated
