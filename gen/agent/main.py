"""The agent's command line. Exit 0: done, or a schedule will finish it. Exit 1: a person is needed."""

import argparse
import logging
import os
import signal
import sys
from pathlib import Path
from typing import NoReturn

from . import plan as plans
from .api import Api, ApiError
from .journal import some
from .run import run
from .runner import Pace, Runner
from .stops import GaveWay, Refused, Terminated

log = logging.getLogger(__name__)

_SERVICE_ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount"


def main() -> int:
    parser = argparse.ArgumentParser(prog="gpugen-agent", description="Make the cluster match gpugen's plan.")
    parser.add_argument("--plan", type=Path, required=True, help="where the plan's ConfigMap is mounted")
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
    except (Refused, GaveWay, ApiError, OSError) as error:
        log.error("%s", error)
        return 1
    except Terminated:
        log.warning("stopped by a signal; the next run carries on from here")
        return 128 + signal.SIGTERM


def _run(arguments: argparse.Namespace) -> int:
    environment = os.environ
    if "KUBERNETES_SERVICE_HOST" not in environment:
        raise Refused("KUBERNETES_SERVICE_HOST is not set. The agent runs in a pod, as the overlay's Job.")
    plan = plans.load(arguments.plan, arguments.members)
    api = Api(
        environment["KUBERNETES_SERVICE_HOST"],
        int(environment.get("KUBERNETES_SERVICE_PORT", "443")),
        Path(environment.get("GPUGEN_SERVICE_ACCOUNT", _SERVICE_ACCOUNT)),
        dry_run=arguments.dry_run,
    )
    variables = {name: f"GPUGEN_{name.upper()}" for name in Pace._fields}
    pace = Pace(**{name: float(environment[key]) for name, key in variables.items() if key in environment})
    runner = Runner(api, plan, plans.mounted(Path(__file__).parent), pace)
    try:
        with runner.turn():
            outcome = run(plan, runner, arguments.credentials)
    except GaveWay as reason:
        log.info("giving way: %s", reason)
        return 0 if plan.scheduled else 1

    for problem in outcome.problems:
        log.error("%s", problem)
    if outcome.waiting and outcome.problems:  # a failed hook ends the sync before its CronJob is applied
        log.error("still to do, and cordoned if begun: %s. Mend the above, and sync again.", some(outcome.waiting))
    elif outcome.waiting and plan.scheduled:
        log.info("still to do: %s. The next scheduled run carries on.", some(outcome.waiting))
    elif outcome.waiting:
        log.error("still to do: %s. There is no schedule, so sync again to carry on.", some(outcome.waiting))
        return 1
    elif not outcome.problems:
        log.info("nothing was written" if api.dry_run else "the cluster matches the plan")
    return 1 if outcome.problems else 0


def _terminate(_number: int, _frame: object) -> NoReturn:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    raise Terminated
