import click

from noctule.commands._service import client_options
from noctule.console.status_text import capture_line


@click.command()
@client_options
def command(url: str, token: str | None) -> None:
    """End the capture of a running service, and tell how it went."""
    from noctule import stop

    click.echo(capture_line(stop(url, token=token)))
