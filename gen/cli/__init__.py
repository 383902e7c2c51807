"""The `gpugen` command. To keep start-up short, each command imports what it needs only when it runs."""

import importlib
import os
from typing import Any

import click

from .. import __version__
from ..text.errors import GpugenError
from ..text.wording import closest
from . import output

# In the order of `--help`. Each is the `NAME_command` of the module named here.
_COMMANDS = {
    "init": "authoring",
    "import": "authoring",
    "check": "authoring",
    "render": "authoring",
    "plan": "review",
    "show": "review",
    "pod": "review",
    "build": "authoring",
    "verify": "operating",
    "status": "operating",
    "pause": "operating",
    "resume": "operating",
    "usage": "operating",
    "gpus": "hardware",
    "fit": "hardware",
    "explain": "authoring",
    "schema": "authoring",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module = importlib.import_module(f".{_COMMANDS[cmd_name]}", __name__)
        command: click.Command = getattr(module, f"{cmd_name}_command")
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        """Suggest the closest command for a misspelt one. Click would consider only those already loaded."""
        meant = None if args[0] in _COMMANDS else closest(args[0], _COMMANDS)
        if meant and not ctx.resilient_parsing:
            ctx.fail(f"there is no command {args[0]}; did you mean {meant}?")
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        """Run the command, and turn any error that stops it into a message and an exit code."""
        try:
            return super().invoke(ctx)
        except GpugenError as error:
            message, code = str(error), error.exit_code
        except BrokenPipeError:
            raise
        except OSError as error:
            message, code = f"{error.filename}: {error.strerror}" if error.filename else str(error), 2
        output.tell(message, "error")
        raise click.exceptions.Exit(code)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, prog_name="gpugen", message="%(prog)s %(version)s")
@click.pass_context
def main(context: click.Context) -> None:
    """Compile an inventory of GPU nodes into kustomize overlays for Argo CD, Flux or kubectl.

    \b
    Examples:
      gpugen init --install-from GIT_URL   start a repository
      gpugen render                        check inventories/ and write overlays/
      gpugen plan --base origin/main       say what this branch does to the GPUs

    Exit codes: 0 success; 1 errors, stale overlays or drift; 2 wrong usage, or a missing file or program.
    """
    if os.environ.get("NO_COLOR"):
        context.color = False
