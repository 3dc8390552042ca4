import click

from noctule.commands._captures import label_options
from noctule.commands._service import SECONDS, client_options
from noctule.console.status_text import capture_line


@click.command()
@click.option("--before", type=SECONDS, metavar="S", help="At most the nodes' backlog.  [default: the service's, 5]")
@click.option("--after", type=click.FloatRange(0, 86400), default=0.0, metavar="S", help="Go on this much longer.")
@label_options
@client_options
def command(before: float | None, after: float, url: str, token: str | None, labels: dict[str, str]) -> None:
    """Have a running service save the last seconds as a capture."""
    from noctule import trigger

    click.echo(capture_line(trigger(url, token=token, before_s=before, after_s=after, **labels)))
