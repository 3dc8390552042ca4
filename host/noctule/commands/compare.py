import math
from pathlib import Path
from typing import Any

import click

from noctule.commands._shared import PATH, out_option, progress_bar


@click.command()
@click.argument("calls", type=PATH)
@click.argument("reference", type=PATH)
@out_option("comparison.csv", "Table of each call's error.")
@click.option("--marker", help="The marker or body on the animal.  [default: the one that fits best]")
@click.option("--track", type=int, help="The track to score.  [default: all; of overlapping ones, the best fit]")
@click.option(
    "--offset-between",
    type=(float, float),
    metavar="LOW_S HIGH_S",
    help="Limits of the time offset, reference minus capture. If it is known, give it twice.",
)
@click.option("--same-frame", is_flag=True, help="Fit no rigid motion: the poses came from the same motion capture.")
def command(out: Path, offset_between: tuple[float, float] | None, **options: Any) -> None:
    """Score positions against a path from motion capture.

    CALLS is a table from `noctule locate`, and REFERENCE a Qualisys TSV export. The time offset and the rigid motion
    between the two are found from the paths themselves.
    """
    from noctule.cage.poses import turn_deg
    from noctule.calibration.mocap.comparison import compare

    with progress_bar("Comparing") as progress:
        found = compare(out=out, offset_between_s=offset_between or (-math.inf, math.inf), progress=progress, **options)
    if fit := found.registration:
        on_track = "" if found.track is None else f" of track {found.track}"
        median, p95, worst = (1000 * found.error_m(percentile) for percentile in (50, 95, 100))
        shift = ", ".join(f"{metres:.4f}" for metres in fit.shift_m)
        click.echo(f"Compared {len(found.calls)} calls{on_track} with {found.marker}.")
        click.echo(f"Error: median {median:.2f} mm, 95th percentile {p95:.2f} mm, largest {worst:.2f} mm.")
        click.echo(f"Inside their stated 95 % region: {100 * found.inside_95_ellipsoid:.0f} %.")
        click.echo(f"Time offset: {fit.offset_s:.5f} s (sd {fit.offset_sd_s:.5f}), drifting {1e6 * fit.drift:.0f} ppm.")
        click.echo(f"Reference to array: turned {turn_deg(fit.rotation):.3f} degrees, then shifted ({shift}) m.")
    else:
        click.echo("There are no calls to compare.")
    click.echo(f"Wrote {out}.")
