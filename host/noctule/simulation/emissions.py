"""When each animal calls, how loudly, and in which direction."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from noctule.simulation.crystals import crystals_of
from noctule.simulation.flight import velocity_m_s
from noctule.simulation.scene import Caller, Scene
from noctule.simulation.voices import BUZZ, Voice
from noctule.types import Floats

BUZZ_INTERVAL_S = 1 / 190
BUZZ_CALLS = 30
BUZZ_DROP_DB = 12.0
APPROACH = (0.6, 0.4, 0.27, 0.18)  # the intervals that lead into a buzz, as shares of the usual one
DRAUGHT_PERIODS_S = np.array([1.9, 5.3])


@dataclass(frozen=True, eq=False, slots=True)
class EmittedCall:
    animal: int
    voice: Voice
    scene_s: float  # the middle of the call, in the scene's time
    duration_s: float
    pitch: float  # factor on the voice's frequencies
    phase_cycles: float
    level_db: float
    aim: Floats  # (3,) unit vector
    path_m: Floats  # (3, 3) the caller's position at the call's start, middle and end
    draught_m_s: Floats  # (3,) the air's velocity, less the steady wind


def emissions_of(scene: Scene) -> list[EmittedCall]:
    """All calls, in the order of their starts."""
    starts_s = [crystal.start_s for crystal in crystals_of(scene).values()]
    microphones = np.concatenate([node.world_microphones_m for node in scene.array.nodes])
    crossing_s = float(np.linalg.norm(np.ptp(microphones, axis=0))) / 300
    emissions: list[EmittedCall] = []
    for animal, caller in enumerate(scene.callers):
        margin_s = 0.04 + caller.voice.duration_s
        span_s = caller.span_s or (max(starts_s) + margin_s, min(starts_s) + scene.seconds - margin_s - crossing_s)
        whole_loop_s = (0.0, scene.seconds - caller.interval_s / 2)
        emissions += _calls(scene, animal, whole_loop_s if scene.loops else span_s)
    return sorted(emissions, key=lambda emission: emission.scene_s - emission.duration_s / 2)


def _calls(scene: Scene, animal: int, span_s: tuple[float, float]) -> Iterator[EmittedCall]:
    caller = scene.callers[animal]
    random = scene.random("calls", animal)
    draught_phases = scene.random("draught").uniform(0, 2 * np.pi, (3, len(DRAUGHT_PERIODS_S)))
    for time_s, voice, level_db in _rhythm(caller, span_s, scene.random("rhythm", animal)):
        length, pitch, loudness = np.clip(random.normal(size=3), -2.5, 2.5).tolist()
        duration_s = voice.duration_s * (1 + 5 * voice.variation * length)
        path_m = caller.flight.position_m(time_s + duration_s * np.array([-0.5, 0, 0.5]))
        aim = _heading(caller, time_s, path_m[1]) + random.normal(0, math.radians(caller.scan_deg), 3)
        yield EmittedCall(
            animal=animal,
            voice=voice,
            scene_s=time_s,
            duration_s=duration_s,
            pitch=1 + voice.variation * pitch,
            phase_cycles=random.random(),
            level_db=level_db + loudness,
            aim=aim / np.linalg.norm(aim),
            path_m=path_m,
            draught_m_s=scene.draught_m_s * np.sin(2 * np.pi * time_s / DRAUGHT_PERIODS_S + draught_phases).sum(axis=1),
        )


def _rhythm(
    caller: Caller, span_s: tuple[float, float], random: np.random.Generator
) -> Iterator[tuple[float, Voice, float]]:
    """Each call's time, voice and level."""
    time_s = span_s[0] + random.uniform(0, caller.interval_s / 2)
    next_buzz_s = time_s + (caller.buzz_every_s or math.inf) / 2
    while True:
        interval_s = caller.interval_s * random.uniform(0.85, 1.15)
        pauses_s = (caller.pair_gap_s, interval_s - caller.pair_gap_s) if caller.pair_gap_s else (interval_s,)
        phrase = [(caller.voice, 0.0, pause_s) for pause_s in pauses_s]
        if time_s >= next_buzz_s:
            next_buzz_s += caller.buzz_every_s or math.inf
            phrase = [(caller.voice, BUZZ_DROP_DB * (0.6 - share), share * caller.interval_s) for share in APPROACH]
            phrase += [(BUZZ, BUZZ_DROP_DB, BUZZ_INTERVAL_S * random.uniform(0.98, 1.02)) for _ in range(BUZZ_CALLS)]
            phrase += [(BUZZ, BUZZ_DROP_DB, 1.5 * caller.interval_s)]  # the pause for the catch
        for voice, drop_db, pause_s in phrase:
            if time_s > span_s[1]:
                return
            yield time_s, voice, caller.level_db - drop_db
            time_s += pause_s


def _heading(caller: Caller, time_s: float, position_m: Floats) -> Floats:
    heading = caller.aim_at_m - position_m if caller.aim_at_m else velocity_m_s(caller.flight, np.array(time_s))
    length = np.linalg.norm(heading)
    return heading / length if length else np.array([1.0, 0.0, 0.0])
