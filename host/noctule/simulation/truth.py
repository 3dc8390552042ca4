"""What really happened in a scene, on the capture's time axis."""

from dataclasses import dataclass

import numpy as np

from noctule.cage.array import Array
from noctule.simulation.crystals import TrueClocks, crystals_of
from noctule.simulation.emissions import EmittedCall, emissions_of
from noctule.simulation.flight import velocity_m_s
from noctule.simulation.receiver import Receiver
from noctule.simulation.scene import Scene
from noctule.simulation.voices import SHARES
from noctule.types import Floats


@dataclass(frozen=True, eq=False, slots=True)
class TrueCall:
    """In the last two fields, K counts the nodes, or the microphones if they are scattered around one recorder."""

    animal: int
    time_s: float  # the middle of the emission
    position_m: Floats  # (3,)
    velocity_m_s: Floats  # (3,)
    aim: Floats  # (3,)
    duration_s: float
    start_frequency_hz: float  # of the fundamental
    end_frequency_hz: float
    source_level_db: float
    arrival_s: Floats  # (K,) when the call's middle arrives, in the time of that node's own file
    snr_db: Floats  # (K,) peak level of the direct sound over the whole band's noise; -inf outside the file


@dataclass(frozen=True, eq=False)
class Truth:
    scene: Scene
    calls: list[TrueCall]
    clocks: TrueClocks

    @property
    def array(self) -> Array:
        return self.scene.array

    def position_m(self, animal: int, time_s: Floats | float) -> Floats:
        """(..., 3) where that animal was at any times on the capture's axis."""
        axis = self.clocks.first_node
        return self.scene.callers[animal].flight.position_m(axis.scene_s(np.asarray(time_s) * axis.rate_hz))


def truth_of(scene: Scene) -> Truth:
    clocks = TrueClocks(crystals_of(scene))
    emissions = sorted(emissions_of(scene), key=lambda emission: emission.scene_s)
    receivers = [Receiver(scene, node, clocks.crystals[node.name]) for node in scene.array.nodes]
    arrivals = [_direct_arrivals(receiver, emissions) for receiver in receivers]
    arrival_s, snr_db = (np.concatenate(column, axis=1) for column in zip(*arrivals, strict=True))
    calls = []
    for index, emission in enumerate(emissions):
        start_hz, end_hz = emission.pitch * emission.voice.frequency_hz[np.searchsorted(SHARES, [0, 1])]
        calls.append(
            TrueCall(
                animal=emission.animal,
                time_s=float(clocks.first_node.frame(emission.scene_s)) / clocks.first_node.rate_hz,
                position_m=emission.path_m[1],
                velocity_m_s=velocity_m_s(scene.callers[emission.animal].flight, np.array(emission.scene_s)),
                aim=emission.aim,
                duration_s=emission.duration_s,
                start_frequency_hz=float(start_hz),
                end_frequency_hz=float(end_hz),
                source_level_db=emission.level_db,
                arrival_s=arrival_s[index],
                snr_db=snr_db[index],
            )
        )
    return Truth(scene, calls, clocks)


def _direct_arrivals(receiver: Receiver, emissions: list[EmittedCall]) -> tuple[Floats, Floats]:
    """Arrival times and signal-to-noise ratios, each (calls, K)."""
    frames, snr_db = np.empty((2, len(emissions), receiver.count))
    for index, emission in enumerate(emissions):
        propagation = receiver.propagation(emission)
        frames[index] = propagation.frames[: receiver.count, 1]
        each_db = [receiver.snr_db(emission, propagation, harmonic) for harmonic, _ in emission.voice.harmonics]
        snr_db[index] = np.max(each_db, axis=0)[: receiver.count]
    snr_db[(frames < 0) | (frames >= receiver.crystal.frames)] = -np.inf
    snr_db[:, np.isin(receiver.node.channels, receiver.scene.faults_of(receiver.node).dead)] = -np.inf
    if receiver.node.has_face:
        frames, snr_db = frames.mean(axis=1, keepdims=True), np.median(snr_db, axis=1, keepdims=True)
    return frames / receiver.crystal.rate_hz, snr_db
