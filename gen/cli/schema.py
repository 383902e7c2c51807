import json

import click

from . import output


@click.command("schema", short_help="Print the inventory's JSON Schema, for editors.")
def command() -> None:
    """Print the inventory's JSON Schema, with which editors complete and describe keys.

    \b
    Example:
      gpugen schema > gpugen.schema.json
    """
    from ..inventory import editors

    output.result(json.dumps(editors.schema(), indent=2) + "\n")
