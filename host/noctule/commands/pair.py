from pathlib import Path

import click

from noctule.commands._shared import PATH


@click.command()
@click.argument("login", metavar="USER@NODE")
@click.option("--array", type=PATH, required=True, help="Array file that gets the node's address and public key.")
@click.option("--name", help="The node's entry in that file.  [default: the node's own name]")
@click.option("-o", "--ssh-option", "ssh_options", multiple=True, metavar="KEY=VALUE", help="As for `ssh -o`.")
@click.option("--node-command", default="noctule-node", show_default=True, help="How the node's shell runs the daemon.")
def command(login: str, array: Path, name: str | None, ssh_options: tuple[str, ...], node_command: str) -> None:
    """Exchange keys with a node, so that it serves this host.

    It logs in with your own SSH settings. Only public keys are exchanged. A node serves nobody until it is paired.
    """
    from noctule.network.entries import TO_MEASURE
    from noctule.network.pairing import pair

    pairing = pair(login, array, name=name, ssh_options=ssh_options, node_command=node_command)
    click.echo(f"Paired with {pairing.name} at {pairing.address}, and wrote its public key into {array}.")
    if pairing.is_new:
        click.echo(f"To its entry, {TO_MEASURE}.")
