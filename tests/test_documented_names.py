"""Every Python name that the manual shows can be imported, and so can every name that a released manual showed."""

import pkgutil
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]

# Users' scripts rely on these, so a name stays here even if the manual no longer mentions it.
RELEASED = """
    noctule.Call
    noctule.Labels
    noctule.Unplaced
    noctule.align
    noctule.alignment.Aligner
    noctule.alignment.find_edges
    noctule.alignment.match_edges
    noctule.alignment.read_aligned
    noctule.bearing_in
    noctule.bearings
    noctule.bgg
    noctule.cage.array_file.load_array
    noctule.capture.Controller
    noctule.direction_posterior
    noctule.edits.read_edited
    noctule.image
    noctule.image_calls
    noctule.imaging.calls.separate_calls
    noctule.info
    noctule.load_array
    noctule.locate
    noctule.network.Aggregator
    noctule.open_recording
    noctule.open_weather
    noctule.pipeline.Locator
    noctule.position_in
    noctule.position_posterior
    noctule.record
    noctule.simulate
    noctule.simulation.Faults
    noctule.simulation.PRESETS
    noctule.simulation.score
    noctule.start
    noctule.status
    noctule.stop
    noctule.survey
    noctule.sync_source
    noctule.trigger
"""


def names_in(text):
    """Dotted names, and the names in `from noctule... import ...`. A file such as `deploy/noctule.service` is none."""
    names = set(re.findall(r"(?<![\w/.-])noctule(?:\.[A-Za-z_]\w*)+", text))
    for module, imported in re.findall(r"from (noctule(?:\.\w+)*) import (\([^)]*\)|[\w, ]+)", text):
        names |= {f"{module}.{part.split()[0]}" for part in imported.strip("()").split(",") if part.strip()}
    return names


def documented():
    return {name for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")) for name in names_in(page.read_text())}


def test_names_are_found_in_prose_and_in_imports():
    text = "`noctule.a.b(x)`, noctule.c. See deploy/noctule.service\nfrom noctule import d as e, f\n"
    assert names_in(text) == {"noctule.a.b", "noctule.c", "noctule.d", "noctule.f"}
    assert names_in("from noctule.a import (\n    b,\n    c,\n)") == {"noctule.a", "noctule.a.b", "noctule.a.c"}
    assert "noctule.locate" in documented()


@pytest.mark.parametrize("name", sorted(documented() | set(RELEASED.split())))
def test_the_name_can_be_imported(name):
    pkgutil.resolve_name(name)
