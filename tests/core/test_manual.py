"""The manual's states and reason codes are those of the code."""

import ast
import re
from pathlib import Path

import gen
from gen.core.rollout.states import State
from tests.memory.agent import MOVES, ROLLOUTS

PACKAGE = Path(gen.__file__).parent
REASONS = (PACKAGE.parent / "docs/reasons.md").read_text()


def reason_codes():
    """The names given to `Reason` or `Refused` as a code, at once or through a variable called `code`."""
    for source in (path for package in ("agent", "core") for path in (PACKAGE / package).rglob("*.py")):
        for node in ast.walk(ast.parse(source.read_text())):
            match node:
                case ast.Call(func=ast.Name(id="Reason" | "Refused"), args=[value, *_]):
                    pass
                case ast.Assign(targets=[target], value=value) if re.search(r"\bcode\b", ast.unparse(target)):
                    pass
                case _:
                    continue
            yield from re.findall(r"'([A-Z][A-Za-z]+)'", ast.unparse(value))


def test_the_table_has_every_state():
    assert list(MOVES) == list(State)


def test_the_diagram_has_only_moves_between_the_states_that_status_shows():
    (diagram,) = re.findall(r"```mermaid\nflowchart LR\n(.*?)```", ROLLOUTS, re.DOTALL)
    lines = (re.split(r" (?:==>|-\.->) ", line.strip()) for line in diagram.splitlines())

    drawn = [(start, end) for start, ends in lines for end in ends.split(" & ")]

    moves = {(State(state).public, State(then).public) for state, following in MOVES.items() for then in following}
    assert drawn and set(drawn) <= moves


def test_every_reason_code_is_listed():
    codes = set(reason_codes())

    assert {"PodsRunning", "RecordDamaged", "GpuChangeDone", "UploadFailed"} <= codes
    assert sorted(code for code in codes if f"`{code}`" not in REASONS) == []
