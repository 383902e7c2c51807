"""The agent's command line. Exit 0: done, or a schedule will finish it. Exit 1: a person is needed."""

import argparse
import logging
import os
import signal
import sys
from pathlib import Path
from typing import NoReturn

from ..core.decide import Decision
from ..core.desired import Desired
from ..core.kube import names
from ..core.kube.reasons import Reason, Refused, some
from ..core.rollout.states import State
from .api import Api, ApiError, Https
from .clock import Clock
from .reporter import Reporter
from .run import Run
from .runner import Pace, Runner, Superseded, mounted_data, program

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
    parser.add_argument("--plan", type=Path, required=True, help="where the ConfigMap gpugen-plan is mounted")
    parser.add_argument("--members", type=Path, action="append", default=[], help="a further ConfigMap of node names")
    parser.add_argument("--credentials", type=Path, help="where Cloud Pak for Data's Secret is mounted")
    parser.add_argument("--scheduled", type=float, metavar="SECONDS", help="this is no sync hook, and may last so long")
    parser.add_argument("--dry-run", action="store_true", help="print the edits, and make none")
    arguments = parser.parse_args()
    start_log(is_dry_run=arguments.dry_run)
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
    files = mounted_data(arguments.plan)
    members = {key: text for folder in arguments.members for key, text in mounted_data(folder).items()}
    desired = Desired.parse(files | members)
    transport = Https(
        environment["KUBERNETES_SERVICE_HOST"],
        int(environment.get("KUBERNETES_SERVICE_PORT", "443")),
        Path(environment.get("GPUGEN_SERVICE_ACCOUNT", _SERVICE_ACCOUNT)),
    )
    clock = Clock()
    api = Api(transport, clock, dry_run=arguments.dry_run)
    variables = {name: f"GPUGEN_{name.upper()}" for name in Pace._fields}
    pace = Pace(run_for=arguments.scheduled) if arguments.scheduled else Pace()
    pace = pace._replace(**{name: float(environment[key]) for name, key in variables.items() if key in environment})
    log.info("%s", Reason("Started", f"{clock.now():%Y-%m-%d} (UTC), desired state {desired.digest}"))
    mounted = {names.PLAN: files} | program()
    runner = Runner(api, clock, desired.namespace, mounted, pace, is_hook=not arguments.scheduled)
    return run_once(desired, runner, arguments.credentials)


def run_once(desired: Desired, runner: Runner, credentials: Path | None) -> int:
    """Take the Lease, make one run, report how it ended, and return the exit code. The next may use the same API."""
    api = runner.api
    try:
        with runner.turn():
            reporter = Reporter(api, runner.clock, desired)
            try:
                decision = Run(desired, runner, reporter, credentials).finish()
            except (Refused, ApiError) as error:
                failure = error.reason if isinstance(error, Refused) else Reason("ApiError", str(error))
                reporter.tried_writes([failure])
                with api.impatient():
                    reporter.ended(failure, has_succeeded=False)
                raise
            if api.dry_run and not decision.problems:
                log.info("nothing was written")
                return 0
            problems, result = _conclusion(decision, is_hook=runner.is_hook, has_schedule=desired.scheduled)
            for reason in dict.fromkeys([*problems, result]):
                log.log(logging.ERROR if problems else logging.INFO, "%s", reason)
            reporter.ended([*problems, result][0], has_succeeded=not problems)
            return int(bool(problems))
    except Superseded as cause:
        log.info("%s", Reason("Superseded", f"stopping: {cause}"))
        return 0 if desired.scheduled else 1


def _conclusion(decision: Decision, *, is_hook: bool, has_schedule: bool) -> tuple[list[Reason], Reason]:
    """Return the problems that fail the run, and its last line."""
    problems, left = decision.problems, some(decision.unfinished) or "an edit of an operator's object"
    if not (decision.unfinished or decision.withheld):
        away = [name for name, status in decision.nodes.items() if status.state is State.OUT_OF_SERVICE]
        exception = f", except for {some(away)}, out of service" if away else ""
        done = Reason("Done", f"the cluster matches the desired state{exception}")
        return problems, problems[-1] if problems else done
    if decision.is_stalled and not is_hook:  # a failed hook would block the sync that brings the cure
        cure = "`gpugen status` shows what is in the way"
        problems.append(Reason("Stalled", "no node has finished within rollout.stalledAfter", cure))
    if not decision.has_work_left:
        return problems, Reason("Unfinished", f"all is applied. Not Ready, and so not checked: {left}.")
    if not has_schedule:
        result = Reason("Unfinished", f"still to do: {left}", "there is no schedule, so sync again")
        if decision.state not in ("paused", "waiting"):
            problems.append(result)
        return problems, result
    then = "fix the above, and sync again" if problems and is_hook else "the next scheduled run carries on"
    return problems, Reason("Unfinished", f"still to do: {left}", then)


def _terminate(_number: int, _frame: object) -> NoReturn:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    raise Terminated
