import json

import click

from noctule.commands._service import client_options
from noctule.console.status_text import status_lines


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print the service's full status, as JSON.")
@client_options
def command(as_json: bool, url: str, token: str | None) -> None:
    """Tell whether a running service is ready, or what to fix."""
    from noctule import status

    answer = status(url, token=token)
    click.echo(json.dumps(answer, indent=2) if as_json else "\n".join(status_lines(answer)))
