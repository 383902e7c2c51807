"""One run, in the order that does no harm: check, add to shared objects, nodes, remove, scheduler, runtimes."""

from __future__ import annotations

import logging
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from ..core import names
from . import preflight, runtimes, scheduler, shared
from .adoption import Adoption
from .api import Api, config_map_path
from .configs import KINDS, OPERATORS, Configs
from .documents import Json
from .drain import Evictor
from .flight import Crew
from .gates import Gates
from .journal import Journal, some
from .plan import Plan
from .rollout import NodeRollout
from .runner import Runner
from .state import State
from .stops import Refused
from .survey import Survey
from .targets import Targets

log = logging.getLogger(__name__)

_OWNER_POLLS = 60
"""How long another Application gets to sync its object. Argo CD's retries and the schedule take it from there."""


class Outcome(NamedTuple):
    problems: list[str]
    waiting: list[str]
    """Nodes that a later run will carry on with."""


def run(plan: Plan, runner: Runner, credentials: Path | None) -> Outcome:
    api = runner.api
    state = State(api, plan.namespace)
    survey = Survey(api, plan, runner.pace.poll)
    live = _shared_objects(api, plan, state)
    configs = {kind: Configs(kind, api, plan, survey, live.get(OPERATORS[kind.vendor])) for kind in KINDS}
    adoptions = {kind: Adoption(plan, survey, files) for kind, files in configs.items()}
    targets, gates = Targets(survey, configs), Gates(survey, configs, live.get("ClusterPolicy"))
    objections = [
        *preflight.missing_objects(plan, live),
        *preflight.disabled_mig_manager(plan, live),
        *preflight.strategies(plan, live, survey),
        *preflight.driver_restarts(plan, live, survey),
        *preflight.untolerated_taints(survey, targets, gates),
        *(objection for adoption in adoptions.values() for objection in adoption.objections()),
        *(scheduler.objections(api, plan.scheduler) if plan.scheduler else ()),
    ]
    crew = Crew(
        runner=runner,
        settings=plan.rollout,
        survey=survey,
        targets=targets,
        gates=gates,
        evictor=Evictor(api, runner.pace.poll),
        journal=Journal(api),
    )
    rollout = NodeRollout(crew)
    if objections:
        return Outcome([*objections, "nothing of this plan was applied"], rollout.stand_down())

    for files in configs.values():
        files.fill(adoptions[files.kind].aliased())
    objects = shared.SharedObjects(api, plan, state, configs)
    for kind, patch in plan.patches.items():
        if patch.fields and not patch.owned_in_git:
            objects.add(patch, live[kind])
    _wait_for_owners(plan, runner, survey)

    waiting = rollout.run()
    _warn_of_failed_layouts(survey)
    problems = list(_node_problems(survey, crew.journal))
    if rollout.is_halted:
        return Outcome(problems, waiting)

    scheduler_path = plan.scheduler and config_map_path(plan.scheduler.namespace, names.SCHEDULER)
    for path, kind in state.edited.items():
        if kind != scheduler.KIND:
            objects.undo(path, kind)
        elif path != scheduler_path:
            scheduler.undo(api, state, path)
    for files in configs.values():
        files.sweep()
    if plan.scheduler:
        scheduler.configure(api, state, plan.scheduler)
    return Outcome([*problems, *runtimes.upload(plan, runner, credentials)], waiting)


def _warn_of_failed_layouts(survey: Survey) -> None:
    """Outside a rollout, the agent has no way to make an operator try again."""
    members = ((node, pool) for node in survey.nodes.values() if (pool := survey.pool_of(node)))
    if failed := [node.name for node, pool in members if node.state(pool.vendor) == "failed" and not node.progress]:
        log.warning("node %s: its operator reports a failure; `gpugen verify` says more", some(failed))


def _node_problems(survey: Survey, journal: Journal) -> Iterator[str]:
    """A mistake in a pool is told once, not for each of its nodes."""
    nodes: dict[str, list[str]] = {}
    for name in sorted(journal.problems.keys() & survey.nodes.keys()):
        nodes.setdefault(journal.problems[name], []).append(name)
    for problem, affected in nodes.items():
        yield f"node {some(affected)}: {problem}"
    if absent := survey.missing:
        yield f"node {some(absent)} is listed but does not exist. Correct the name, or remove it from its pool."


def _shared_objects(api: Api, plan: Plan, state: State) -> Mapping[str, Json]:
    """Those that matter and exist, by kind. One that the plan does not edit may be out of the agent's reach."""
    operators = {OPERATORS[pool.vendor] for pool in plan.pools} | {OPERATORS["nvidia"]}
    found = {
        kind: api.find(patch.path, (404,) if patch.fields else (403, 404))
        for kind, patch in plan.patches.items()
        if patch.fields or kind in operators or patch.path in state.edited
    }
    return {kind: obj for kind, obj in found.items() if obj}


def _wait_for_owners(plan: Plan, runner: Runner, survey: Survey) -> None:
    """Nodes must not be touched until the objects that others own in Git are right."""
    give_up = time.monotonic() + _OWNER_POLLS * runner.pace.poll
    for patch in plan.patches.values():
        announced = None
        while (
            patch.owned_in_git
            and patch.fields
            and (missing := shared.shortfall(plan, patch, runner.api.get(patch.path)))
        ):
            message = (
                f"{patch} is owned in Git and lacks {shared.described(missing)}. Include this overlay's "
                f"components/{patch.kind.lower()} in its kustomization, and sync that Application."
            )
            if runner.api.dry_run or runner.out_of_time or time.monotonic() > give_up:
                raise Refused(message)
            if message != announced:
                log.info("waiting: %s", announced := message)
            runner.pause()
        if announced:
            survey.refresh()
