"""The agent's command line. Exit 0: done, or a schedule will finish it. Exit 1: a person is needed."""

import argparse
import logging
import os
import signal
import sys
from pathlib import Path
from typing import NoReturn

from ..core import names
from ..core.desired import Desired
from ..core.reasons import Reason, Refused, some
from . import mounts
from .api import Api, ApiError
from .run import run
from .runner import Pace, Runner, Superseded

log = logging.getLogger(__name__)

_SERVICE_ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount"


class Terminated(BaseException):
    """SIGTERM. All progress is on the cluster, so any moment will do."""


def main() -> int:
    parser = argparse.ArgumentParser(prog="gpugen-agent", description="Make the cluster match its desired state.")
    parser.add_argument("--plan", type=Path, required=True, help="where the ConfigMap gpugen-plan is mounted")
    parser.add_argument("--members", type=Path, action="append", default=[], help="a further ConfigMap of node names")
    parser.add_argument("--credentials", type=Path, help="where Cloud Pak for Data's Secret is mounted")
    parser.add_argument("--dry-run", action="store_true", help="print the edits, and make none")
    arguments = parser.parse_args()
    line = f"%(asctime)s %(levelname)s {'(dry run) ' if arguments.dry_run else ''}%(message)s"
    logging.basicConfig(stream=sys.stdout, level=logging.INFO, format=line, datefmt="%H:%M:%S")
    signal.signal(signal.SIGTERM, _terminate)
    signal.signal(signal.SIGINT, _terminate)
    try:
        return _run(arguments)
    except (Refused, ApiError, OSError) as error:
        log.error("%s", error.reason if isinstance(error, Refused) else error)
        return 1
    except Terminated:
        log.warning("stopped by a signal; the next run carries on from here")
        return 128 + signal.SIGTERM


def _run(arguments: argparse.Namespace) -> int:
    environment = os.environ
    if "KUBERNETES_SERVICE_HOST" not in environment:
        raise OSError("KUBERNETES_SERVICE_HOST is not set. The agent runs in a pod, as the overlay's Job.")
    files = mounts.data(arguments.plan)
    members = {key: text for folder in arguments.members for key, text in mounts.data(folder).items()}
    desired = Desired.parse(files | members)
    api = Api(
        environment["KUBERNETES_SERVICE_HOST"],
        int(environment.get("KUBERNETES_SERVICE_PORT", "443")),
        Path(environment.get("GPUGEN_SERVICE_ACCOUNT", _SERVICE_ACCOUNT)),
        dry_run=arguments.dry_run,
    )
    variables = {name: f"GPUGEN_{name.upper()}" for name in Pace._fields}
    pace = Pace(**{name: float(environment[key]) for name, key in variables.items() if key in environment})
    runner = Runner(api, desired.namespace, {names.PLAN: files} | mounts.program(), pace)
    try:
        with runner.turn():
            problems, unfinished = run(desired, runner, arguments.credentials)
    except Superseded as cause:
        log.info("%s", Reason("Superseded", f"stopping: {cause}"))
        return 0 if desired.scheduled else 1

    for problem in problems:
        log.error("%s", problem)
    is_failure = bool(problems or (unfinished and not desired.scheduled))
    if unfinished:
        then = "The next scheduled run carries on." if desired.scheduled else "There is no schedule, so sync again."
        if problems:  # a failed hook ends the sync before its CronJob is applied
            then = "Those that were begun stay cordoned. Mend the above, and sync again."
        reason = Reason("Unfinished", f"still to do: {some(unfinished)}. {then}")
        log.log(logging.ERROR if is_failure else logging.INFO, "%s", reason)
    elif not problems:
        log.info("nothing was written" if api.dry_run else Reason("Done", "the cluster matches the desired state"))
    return int(is_failure)


def _terminate(_number: int, _frame: object) -> NoReturn:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    raise Terminated
