from pathlib import Path
from typing import Any

import click

from noctule.commands._shared import (
    PATH,
    out_option,
    override_options,
    progress_bar,
    recording_argument,
    time_expansion_option,
)

MOST_LINES = 20


@click.command()
@recording_argument
@click.option("--array", type=PATH, help="Array file, microphone table or Acoular XML.  [default: a capture's own]")
@click.option("--start", "start_s", type=float, metavar="SECONDS", help="[default: the recording's]")
@click.option("--end", "end_s", type=float, metavar="SECONDS", help="[default: the recording's]")
@click.option("--frequency", "frequency_hz", type=float, metavar="HZ", help="One frequency, in place of a band.")
@override_options
@out_option("sources.csv", "Table of the sources.")
@click.option("--picture", type=PATH, help="3D picture: .png, .svg or .pdf.  [default: the table's name, as .png]")
@click.option("--calibration", type=PATH, help="Acoular XML with a factor for each channel.")
@click.option("--max-sources", default=5, show_default=True, help="The most steady sources to look for.")
@click.option("--preset", type=click.Choice(["default", "paper"]), default="default", help="paper: published settings.")
@click.option("--seed", type=click.IntRange(min=0), default=0, show_default=True, help="For the particle swarm.")
@time_expansion_option
def command(out: Path, picture: Path | None, **options: Any) -> None:
    """Find several sources at once, and draw them.

    For an acoustic camera, give a frequency or band and a volume: grid-free imaging (BGG) finds the steady sources,
    coherent ones too. RECORDING may be Acoular's HDF5. For nodes that listen to bats, it finds each call in the time
    span, as `locate` does.
    """
    from noctule.imaging.recordings import image

    picture = picture or out.parent / f"{out.stem}.png"
    with progress_bar("Imaging") as progress:
        sources = image(out=out, picture=picture, progress=progress, **options)
    for number, source in enumerate(sources[:MOST_LINES], start=1):
        x, y, z = source.position_m
        place = f"({x:.3f}, {y:.3f}, {z:.3f}) m ± {1e3 * source.covariance_m2.trace() ** 0.5:.1f} mm"
        level = "level unknown" if source.level_db is None else f"{source.level_db:.1f} {source.level_unit} at 10 cm"
        click.echo(f"{number}: {source.time_s:.4f} s, {place}, {level}")
    click.echo(f"Found {len(sources)} source{'s' * (len(sources) != 1)}. Wrote {out} and {picture}")
