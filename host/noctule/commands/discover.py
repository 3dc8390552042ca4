from pathlib import Path

import click

from noctule.commands._shared import PATH, progress_bar


@click.command()
@click.option("--array", type=PATH, help="Array file that gets their names and addresses.  [default: only list them]")
@click.option("--seconds", type=click.FloatRange(0.1, 600), default=3.0, show_default=True, help="How long to listen.")
def command(array: Path | None, seconds: float) -> None:
    """Find the nodes on the local network, by mDNS."""
    from noctule.network.discovery import discover

    with progress_bar("Listening") as progress:
        found = discover(array, seconds, progress=progress)
    if not found:
        raise click.ClickException(
            "No node answered. Check power and cables; where the network blocks mDNS, `noctule pair USER@ADDRESS` "
            "writes an entry too."
        )
    for node in found:
        click.echo(f"{node.name:<16} {node.address}")
    click.echo(f"Found {len(found)} nodes" + (f", and brought {array} up to date." if array else "."))
    click.echo(f"Pair each new one: noctule pair USER@{found[0].host} --array {array or 'FILE'}")
