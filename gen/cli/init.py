import shlex
from pathlib import Path

import click

from . import output


@click.command("init", short_help="Start a repository: an inventory, a schema and a workflow.")
@click.argument("folder", metavar="[DIR]", default=".", type=click.Path(file_okay=False, path_type=Path))
@click.option(
    "--install-from",
    "url",
    metavar="GIT_URL",
    help="Where the workflow installs gpugen from. Without it, the workflow reads the repository variable GPUGEN_URL.",
)
def command(folder: Path, url: str | None) -> None:
    """Write a commented inventory, its schema for editors, .gitattributes and a GitHub workflow.

    DIR is the root of your repository (default: this folder). A file that exists is never overwritten.

    \b
    Examples:
      gpugen init
      gpugen init gpus --install-from https://git.example.com/tools/gpugen.git@v0.3.0
    """
    from .. import starter

    if url is not None and (problem := starter.url_problem(url)):
        raise click.BadParameter(problem, param_hint="--install-from")
    wanted = starter.files(folder, url)
    written = starter.write(folder, wanted)
    for path in wanted:
        output.result(f"Wrote {folder / path}\n" if path in written else f"Kept  {folder / path}, which exists\n")

    advice = []
    if lines := starter.missing_attributes(folder, wanted):
        advice.append("\n  ".join([f"Add to your {starter.ATTRIBUTES}:", *lines]))
    if starter.WORKFLOW in written and not url:
        advice.append(
            "The workflow fails until it knows where to install gpugen from. Set the repository variable\n"
            f"GPUGEN_URL to gpugen's git URL, or write the URL in {starter.WORKFLOW}."
        )
    elif starter.WORKFLOW not in written and url:
        advice.append(f"--install-from was not used. Set GPUGEN_URL in {starter.WORKFLOW}.")
    if starter.INVENTORY in written:
        there = "" if folder == Path() else f"cd {shlex.quote(str(folder))}, "
        advice.append(f"Next: {there}describe your nodes in {starter.INVENTORY}, run `gpugen render`, and commit.")
    for paragraph in advice:
        output.tell(f"\n{paragraph}")
