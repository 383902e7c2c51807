import click

from .. import rules
from ..errors import Missing
from ..wording import suggest
from . import output


@click.command("explain", short_help="Say why a rule exists and how to fix its findings.")
@click.argument("name", metavar="[RULE]", required=False)
def command(name: str | None) -> None:
    """Say why a rule exists and how to fix its findings. Without RULE, list the rules.

    \b
    Examples:
      gpugen explain
      gpugen explain mig-strategy
    """
    known = rules.load()
    if name is None:
        width = max(map(len, known))
        for rule in known.values():
            output.result(f"{rule.name:{width}}  {rule.severity:7} {'*' if rule.waivable else ' '} {rule.summary}\n")
        output.result("\n* can be waived under `allow`\n")
        return
    if name.lower() not in known:
        raise Missing(f"there is no rule {name}; {suggest(name, known, '`gpugen explain` lists them')}")
    rule = known[name.lower()]
    output.styled(f"{click.style(rule.name, bold=True)} ({rule.severity} from `gpugen {rule.command}`)\n\n")
    for paragraph in (rule.summary, f"Why: {rule.why}", f"Fix: {rule.cure}"):
        output.result(click.wrap_text(paragraph, 100) + "\n\n")
    waiver = f"To waive it:\n  allow:\n    - {{rule: {rule.name}, reason: ...}}\n"
    output.result(waiver if rule.waivable else "It cannot be waived.\n")
