from pathlib import Path

import click

from ..wording import count
from . import common, output


@click.command("check", short_help="Report every mistake in the inventories.")
@common.paths_argument
@common.format_option("text", "json", "github")
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
def command(paths: tuple[Path, ...], format_: str, strict: bool) -> None:
    """Report every mistake in the inventories, with its file, line and fix.

    PATH is an inventory or a folder of them (default: inventories).

    \b
    Examples:
      gpugen check
      gpugen check inventories/prod.yaml --strict
      gpugen check --format github
    """
    from .. import fleet
    from ..inventory import search
    from ..review import findings

    loaded = fleet.load(() if search.is_empty_fleet(paths) else paths)
    output.styled(findings.FORMATS[format_](loaded.findings))
    checked = count(len(loaded.clusters) + len(loaded.broken), "cluster")
    output.tell(f"Checked {checked}. {findings.summary(loaded.findings)}")
    if loaded.broken or (strict and loaded.findings):
        raise click.exceptions.Exit(1)
