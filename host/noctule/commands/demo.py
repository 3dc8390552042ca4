from typing import Any

import click

from noctule.commands._service import SECONDS, listening_options
from noctule.commands._shared import PATH

SCENES = ("cage", "pair", "trio", "pipistrelle", "horseshoe", "buzz", "faults", "unsurveyed")


@click.command()
@click.option("--seconds", type=SECONDS, metavar="S", help="End this long after the first position.  [default: Ctrl-C]")
@click.option("--out", type=PATH, help="Record throughout. This new folder gets the capture and calls.csv.")
@click.option("--scene", type=click.Choice(SCENES), default="cage", metavar="NAME", help=f"One of {', '.join(SCENES)}.")
@listening_options(None)
def command(**options: Any) -> None:
    """Watch a simulated bat, through real daemons and the console."""
    from noctule import demo

    demo(**options)
