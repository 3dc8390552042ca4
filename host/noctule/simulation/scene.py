"""Everything that decides a simulated recording. Vary a preset with `dataclasses.replace`."""

import zlib
from dataclasses import dataclass, replace

import numpy as np

from noctule.cage.array import Array, Node, Volume
from noctule.simulation.boards import Boards
from noctule.simulation.flight import Flight, Laps, Point
from noctule.simulation.voices import MYOTIS, Voice

NODE_RATE_HZ = 200e6 / 702


@dataclass(frozen=True)
class Caller:
    flight: Flight
    voice: Voice = MYOTIS
    level_db: float = 112.0  # rms dB SPL at 10 cm on the beam's axis, where the envelope peaks
    interval_s: float = 0.075
    buzz_every_s: float | None = None
    aim_at_m: Point | None = None  # None aims along the flight, or along +x if the caller is still
    scan_deg: float = 8.0  # standard deviation of the aim from call to call
    span_s: tuple[float, float] | None = None  # when it calls; None is the span in which all nodes record
    pair_gap_s: float | None = None  # if set, calls come in pairs this far apart, and `interval_s` is that of the pairs
    centre_shift_m: float = 0.0  # heard from the side, its acoustic centre lies this much further away


@dataclass(frozen=True)
class Room:
    """The sources of echoes. Each surface is given by its amplitude reflection coefficient."""

    box: Volume
    walls: float = 0.25
    floor: float = 0.45  # still water is nearly 1
    ceiling: float = 0.2
    order: int = 1  # the most reflections in one echo
    clutter: int = 3  # the number of small scatterers, such as tripods and feeders
    clutter_size_m: float = 0.05  # at this distance from a scatterer, its echo is as loud as the incident sound
    reverberation_s: float = 0.0  # the time in which the diffuse tail falls by 60 dB, not counting air absorption


@dataclass(frozen=True)
class Faults:
    """What is wrong with one node. Channels count from 1, and levels are in dB SPL."""

    node: str
    dead: tuple[int, ...] = ()
    clipping: tuple[int, ...] = ()  # their gain is 40 dB too high
    hum_db: float | None = None  # 50 Hz and its odd harmonics
    whine_db: float | None = None
    whine_hz: float = 41e3
    clicks_per_s: float = 0.0  # electrical: on all microphones at once
    sync_inverted: bool = False
    sync_coupling_s: float | None = None  # the time constant of AC coupling on the sync input
    sync_jitter_s: float = 0.0
    sync_missing_s: tuple[float, float] | None = None  # the start and end of a span without the signal


@dataclass(frozen=True)
class Scene:
    array: Array  # the true array; `stated_array` gives the one that the user would write down
    callers: tuple[Caller, ...]
    room: Room | None = None  # None is a free field
    seconds: float = 4.0
    seed: int = 0
    rate_hz: float | tuple[float, ...] = NODE_RATE_HZ  # for all nodes, or for each
    noise_db: float = 42.0  # rms dB SPL over the whole band
    draught_m_s: float = 0.015  # this and the next four are standard deviations
    microphone_gain_sd_db: float = 0.7
    microphone_delay_sd_s: float = 0.15e-6
    clock_error_ppm: float = 20.0
    clock_wander_ppm: float = 0.1
    start_spread_s: float = 0.1  # the other nodes start up to this long before or after the first
    loops: bool = False  # each file's end joins its start; see `looped`
    faults: tuple[Faults, ...] = ()
    survey_error_m: float = 0.0  # the array file is wrong by these standard deviations, and states them
    survey_error_deg: float = 0.0
    temperature_error_c: float = 0.0  # the array file's temperature is too high by this, and states it as its error
    boards: Boards | None = None  # None leaves the microphones where they are stated, with no resonance and no mount
    states_wind: bool = False  # whether the array file gives the steady wind, which is `array.air.wind_m_s`

    def random(self, *purpose: str | int) -> np.random.Generator:
        """A generator for one purpose, so that changing one part of a scene leaves the others as they were."""
        return np.random.default_rng([self.seed, zlib.crc32(repr(purpose).encode())])

    def faults_of(self, node: Node) -> Faults:
        return next((faults for faults in self.faults if faults.node == node.name), Faults(node.name))

    def stated_array(self) -> Array:
        """The array as its user believes it to be."""
        air, error_c = self.array.air, self.temperature_error_c
        stated_air = replace(air, temperature_c=air.temperature_c + error_c, temperature_sd_c=abs(error_c))
        if not self.states_wind:
            stated_air = replace(stated_air, wind_m_s=(0.0, 0.0, 0.0))
        return replace(self.array, nodes=tuple(map(self._surveyed, self.array.nodes)), air=stated_air)

    def _surveyed(self, node: Node) -> Node:
        random = self.random("survey", node.name)
        if not node.has_face:
            microphones = random.normal(node.microphones_m, self.survey_error_m)
            return replace(node, microphones_m=microphones, microphone_sd_m=(self.survey_error_m,) * len(microphones))
        angles = random.normal([node.azimuth_deg, node.elevation_deg, node.roll_deg], self.survey_error_deg).tolist()
        return replace(
            node,
            position_m=random.normal(node.position_m, self.survey_error_m),
            azimuth_deg=angles[0],
            elevation_deg=angles[1],
            roll_deg=angles[2],
            position_sd_m=self.survey_error_m,
            angle_sd_deg=self.survey_error_deg,
        )


def looped(scene: Scene, seconds: float) -> Scene:
    """The scene as a seamless loop: the laps close, and the sound, sync signal and clocks repeat."""
    callers = tuple(
        replace(caller, flight=caller.flight.closing_after(seconds)) if isinstance(caller.flight, Laps) else caller
        for caller in scene.callers
    )
    return replace(scene, callers=callers, seconds=seconds, loops=True, clock_wander_ppm=0.0)
