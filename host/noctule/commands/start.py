import click

from noctule.commands._captures import label_options
from noctule.commands._service import client_options
from noctule.printing import printable


@click.command()
@label_options
@client_options
def command(url: str, token: str | None, labels: dict[str, str]) -> None:
    """Begin a capture in a running service."""
    from noctule import start

    click.echo(f"Recording {printable(start(url, token=token, **labels)['folder'])}. `noctule stop` ends it.")
