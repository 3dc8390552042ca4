"""Named scenes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from noctule.cage.air import Air
from noctule.cage.array import Array, Node, Response, Volume
from noctule.cage.layout import FIVE_MICROPHONES, SEVEN_MICROPHONES, nodes_around
from noctule.cage.microphone_table import NODE_NAME
from noctule.errors import InputError
from noctule.simulation import voices
from noctule.simulation.boards import CRUDE, ORDINARY
from noctule.simulation.flight import Laps, Point, Waved
from noctule.simulation.receiver import FULL_SCALE_DB
from noctule.simulation.scene import Caller, Faults, Room, Scene
from noctule.types import Floats

# A MEMS microphone in a board: it rolls off at high frequencies, and the board shields it from behind.
RESPONSE = Response((0, 60e3, 140e3), (0, 0, -6), (0, 45, 90, 180), (0, -2, -9, -22))


def box(length_m: float, width_m: float, height_m: float) -> Volume:
    return Volume(np.zeros(3), np.array([length_m, width_m, height_m], float))


def cage_array(volume: Volume, nodes: int = 4, board: Floats = FIVE_MICROPHONES) -> Array:
    calibrated = (
        replace(node, full_scale_db=FULL_SCALE_DB, response=RESPONSE) for node in nodes_around(volume, nodes, board)
    )
    return Array(tuple(calibrated), Air(), volume)


def recorder_array(volume: Volume, microphones_m: Sequence[Point]) -> Array:
    """One recorder with scattered microphones."""
    channels = tuple(range(1, len(microphones_m) + 1))
    node = Node(NODE_NAME, np.zeros(3), np.array(microphones_m, float), channels, has_face=False)
    return Array((replace(node, position_sd_m=0.0, angle_sd_deg=0.0),), Air(), volume)


def laps_in(volume: Volume, speed_m_s: float = 4.0, start_deg: float = 0.0, share: float = 1.0) -> Laps:
    """Laps around the middle of the volume, clear of the walls. `share` scales their radii."""
    radii_m = (volume.max_m - volume.min_m) * (0.31, 0.29, 0.17) * share
    return Laps(tuple((volume.min_m + volume.max_m) / 2), tuple(radii_m), speed_m_s, start_deg)


def with_nodes(scene: Scene, count: int) -> Scene:
    """The scene with that many nodes around its room, each with the first one's board."""
    assert scene.room
    nodes = cage_array(scene.room.box, count, scene.array.nodes[0].microphones_m).nodes
    return replace(scene, array=replace(scene.array, nodes=nodes))


def in_array(scene: Scene, array: Array) -> Scene:
    """The scene's callers, flying laps in another array. That array's volume becomes the room."""
    if array.volume is None:
        raise InputError("--array", "it has no volume for the animals to fly in", "Add a [volume] to it")
    callers = tuple(
        replace(caller, flight=laps_in(array.volume, 4.0 * (-1) ** index, 130.0 * index, 0.8**index), aim_at_m=None)
        for index, caller in enumerate(scene.callers)
    )
    room = replace(scene.room or _CAGE_ROOM, box=array.volume)
    return replace(scene, array=array, callers=callers, room=room, states_wind=True)


def _imperfect(scene: Scene, *callers: Caller) -> Scene:
    """The scene with ordinary boards and these callers, whose acoustic centres shift with direction."""
    return replace(scene, callers=tuple(replace(caller, centre_shift_m=0.0015) for caller in callers), boards=ORDINARY)


def _meadow() -> Scene:
    """Four nodes on tripods face upwards from the corners of a 10 m square."""
    array = cage_array(box(40, 40, 25))
    nodes = tuple(
        replace(node, position_m=np.array([x, y, 1.5]), elevation_deg=90.0)
        for node, (x, y) in zip(array.nodes, [(15, 15), (25, 15), (25, 25), (15, 25)], strict=True)
    )
    assert array.volume
    ground = Room(array.volume, walls=0.0, floor=0.2, ceiling=0.0, clutter=0)
    array = replace(array, nodes=nodes, air=Air(wind_m_s=(1.6, 1.2, 0.0)))
    noctule = Caller(Laps((20, 20, 13.5), (9, 7, 1), 7.0), voices.NOCTULE, 130, 0.5)
    return _imperfect(Scene(array, (), ground, seconds=12.0, draught_m_s=0.1), noctule)


def _pond() -> Scene:
    """An upright star with arms of 1 m stands on the bank, which is the volume's edge."""
    volume = box(20, 20, 8)
    star = recorder_array(volume, [(0, 10, 1.3), (0, 10, 2.3), (0, 9.134, 0.8), (0, 10.866, 0.8)])
    water = Room(volume, walls=0.0, floor=0.97, ceiling=0.0, clutter=0)
    array = replace(star, air=Air(wind_m_s=(0.6, -0.8, 0.0)))
    return _imperfect(
        Scene(array, (), water, rate_hz=192_000, noise_db=36.0, draught_m_s=0.05),
        Caller(Laps((4, 10, 0.3), (1.5, 2.5, 0.08), 3.5), level_db=120),
        Caller(Laps((4, 10, 0.7), (1.2, 1.8, 0.15), -3.2, 150), level_db=120, interval_s=0.085),
    )


_CAGE, _HALL, _ROOM, _FOREST = box(7, 5, 3), box(14, 9, 4), box(6, 4.5, 2.7), box(80, 80, 20)
_CAGE_ROOM = Room(_CAGE)
_BAT = Caller(laps_in(_CAGE))
_PIPISTRELLE = Caller(laps_in(_CAGE, -3.2, 150, 0.75), voices.PIPISTRELLE, interval_s=0.085)
_SEROTINE = Caller(Laps((3.5, 2.5, 2.3), (1.9, 1.2, 0.2), 4.6, 250), voices.SEROTINE, 114, 0.11)
_BASE = Scene(cage_array(_CAGE), (_BAT,), _CAGE_ROOM)
_PADDED = replace(_BASE, room=replace(_CAGE_ROOM, reverberation_s=0.12))
_SWARM = tuple(
    Caller(
        Laps(
            (3.5, 2.5, 0.8 + 0.2 * index),
            (2.2 - 0.3 * (index % 4), 1.5 - 0.2 * (index % 3), 0.15),
            speed_m_s,
            137 * index,
        ),
        interval_s=0.07 + 0.004 * index,
    )
    for index, speed_m_s in enumerate((4.0, -3.4, 3.1, -2.8, 4.3, -3.8, 3.5, -3.0))
)
_FAULTS = (
    Faults("node01", dead=(2,), hum_db=75, clicks_per_s=3),
    Faults("node02", clipping=(4,), sync_inverted=True, sync_jitter_s=1e-6),
    Faults("node03", whine_db=58, sync_coupling_s=0.015),
    Faults("node04", clicks_per_s=2, sync_missing_s=(1.6, 2.3)),
)
_ROOM_MICROPHONES_M = [(0.4, 0.4, 0.5), (3, 0.3, 2.3), (5.6, 0.4, 0.9), (5.6, 4.1, 2.2), (3, 4.2, 0.4), (0.4, 4.1, 1.9)]
_FOREST_MICROPHONES_M = [
    *((5, 5, 1.5), (40, 3, 9), (75, 6, 2), (77, 42, 12)),
    *((74, 75, 1.5), (38, 77, 8), (4, 73, 3), (3, 38, 14)),
]

PRESETS: dict[str, Scene] = {
    "cage": _BASE,
    "pipistrelle": replace(_BASE, callers=(_PIPISTRELLE,)),
    "horseshoe": replace(_BASE, callers=(Caller(laps_in(_CAGE, 3.0), voices.HORSESHOE, 120, 0.095),)),
    "harmonics": replace(_BASE, callers=(Caller(laps_in(_CAGE, 3.0), voices.CAROLLIA, 110, 0.05),)),
    "buzz": replace(_BASE, callers=(replace(_BAT, buzz_every_s=1.5),)),
    "water": replace(
        _BASE,
        callers=(Caller(Laps((3.5, 2.5, 0.3), (2.1, 1.4, 0.08), 3.5), buzz_every_s=2.0),),
        room=replace(_CAGE_ROOM, floor=0.97, clutter=0),
    ),
    "pair": replace(_BASE, callers=(_BAT, _PIPISTRELLE)),
    "trio": replace(_BASE, callers=(_BAT, _PIPISTRELLE, _SEROTINE)),
    "reverberant": replace(_BASE, room=Room(_CAGE, 0.6, 0.7, 0.5, order=2, reverberation_s=0.5)),
    "faults": replace(_BASE, faults=_FAULTS),
    "empty": replace(_BASE, callers=(), faults=_FAULTS),
    "unsurveyed": replace(_BASE, seconds=8.0, survey_error_m=0.05, survey_error_deg=4.0),
    "clicker": replace(
        _BASE, callers=(Caller(Waved((3.5, 2.5, 1.4), (2.0, 1.3, 0.6)), voices.CLICKER, 115, 0.1, scan_deg=40),)
    ),
    "speaker": replace(
        _BASE, callers=(Caller(Waved((2.5, 2.5, 1.4), (0.5, 0.8, 0.4)), voices.SPEAKER, 110, 0.1, None, (7, 2.5, 1.4)),)
    ),
    "hall": Scene(cage_array(_HALL, 16), (Caller(laps_in(_HALL, 5.0)),), Room(_HALL)),
    "other-board": replace(_BASE, array=cage_array(_CAGE, board=SEVEN_MICROPHONES)),
    "other-rate": replace(_BASE, rate_hz=384_000),
    "sound-card": replace(
        _BASE,
        array=recorder_array(_CAGE, [(0.3, 0.3, 0.4), (6.7, 0.3, 2.6), (6.7, 4.7, 0.4), (0.3, 4.7, 2.6)]),
        rate_hz=192_000,
        noise_db=36.0,
    ),
    "room": Scene(
        replace(recorder_array(_ROOM, _ROOM_MICROPHONES_M), band_hz=(1e3, 12e3)),
        (Caller(Waved((3, 2.2, 1.3), (1.5, 1.1, 0.3), (23, 17, 11)), voices.CHIRP, 95, 0.4, scan_deg=20),),
        Room(_ROOM, 0.7, 0.6, 0.6, order=2, reverberation_s=0.4),
        seconds=8.0,
        rate_hz=48_000,
        noise_db=35.0,
    ),
    "forest": Scene(
        replace(recorder_array(_FOREST, _FOREST_MICROPHONES_M), band_hz=(2e3, 8e3)),
        (
            Caller(Waved((28, 47, 9)), voices.BIRDSONG, 110, 1.3, scan_deg=30),
            Caller(Waved((58, 22, 5)), voices.BIRDSONG, 108, 1.9, scan_deg=30),
        ),
        Room(_FOREST, 0.0, 0.4, 0.0, clutter=20, clutter_size_m=0.3, reverberation_s=0.8),
        seconds=12.0,
        rate_hz=48_000,
        noise_db=35.0,
        draught_m_s=0.1,
    ),
    "boards": _imperfect(_PADDED, _BAT),
    "crude": replace(_imperfect(_PADDED, _BAT), boards=CRUDE),
    "flat": _imperfect(_PADDED, replace(_PIPISTRELLE, voice=voices.FLAT_PIPISTRELLE, interval_s=0.1)),
    "mixed": _imperfect(_PADDED, replace(_SEROTINE, level_db=124), replace(_PIPISTRELLE, level_db=102)),
    "swarm": _imperfect(with_nodes(_PADDED, 6), *_SWARM),
    "meadow": _meadow(),
    "pond": _pond(),
    "trill": _imperfect(_PADDED, Caller(laps_in(_CAGE, 3.0), voices.TRILL, 110, 0.15)),
    "click-pairs": _imperfect(_PADDED, Caller(laps_in(_CAGE, 3.0), voices.TONGUE_CLICK, 118, 0.12, pair_gap_s=0.02)),
    "long-tone": _imperfect(_PADDED, Caller(laps_in(_CAGE, 3.0), voices.LONG_TONE, 126, 0.1)),
}


def preset(name: str) -> Scene:
    if name not in PRESETS:
        raise InputError(name, "no scene has that name", f"Choose one of {', '.join(PRESETS)}")
    return PRESETS[name]
