"""How the place where the array stands echoes, as learnt from the recording, and how much clutter it holds."""

import math

import numpy as np

from noctule.cage.air import Air, absorption_db_per_m, speed_of_sound
from noctule.detection.regions import SOUND_RATIO
from noctule.dsp.densities import student
from noctule.types import Floats

# What is assumed before any echo has been heard. It counts as much as `PRIOR_HEARINGS` calls at one cluster.
ECHOES_PER_HEARING = 2.0
ECHO_DELAY_S = 0.01  # the median, unless sound takes longer to cross half the array
ECHO_DB, ECHO_SCALE_DB = -12.0, 7.0  # relative to the call, once spreading and absorption are allowed for
PRIOR_HEARINGS = 10.0
MEMORY_HEARINGS = 400.0
CLUTTER_PER_S_HZ = 9e-6  # at one cluster, in a quiet place: one a second over the whole band of bats
CLUTTER_MEMORY_S = 2.0
CLUTTER_SCALE_DB = 4.0  # of its level above the threshold of detection


class Room:
    """A hearing is one call at one cluster."""

    def __init__(self, air: Air, frequency_hz: Floats, span_s: float) -> None:
        self._speed_m_s, self._absorption_db_per_m = speed_of_sound(air), absorption_db_per_m(air, frequency_hz)
        self._least_delay_s = max(ECHO_DELAY_S, span_s / 2)
        # The hearings, and the sums over their echoes of 1, log delay, level and level squared.
        each = [1, math.log(self._least_delay_s), ECHO_DB, ECHO_DB**2 + ECHO_SCALE_DB**2]
        self._prior = PRIOR_HEARINGS * np.array([1, *(ECHOES_PER_HEARING * np.array(each))])
        self._sums, self._quiet_per_s = np.zeros(5), CLUTTER_PER_S_HZ * float(np.ptp(frequency_hz))
        self._clutter_per_s, self._clutter_s = np.zeros(len(frequency_hz)), -math.inf
        self.add_hearings(0)

    @property
    def echoing_s(self) -> float:
        """For how long after a call its echoes are looked for: all but one in twenty come sooner."""
        return 20 * max(self.delay_s, self._least_delay_s / 2)

    def add_hearings(self, count: int) -> None:
        self._sums *= math.exp(-count / MEMORY_HEARINGS)
        self._sums[0] += count
        hearings, echoes, log_delay, level_db, squares = (self._prior + self._sums).tolist()
        self.echoes_per_hearing, self.delay_s = echoes / hearings, math.exp(log_delay / echoes)
        self.level_db = level_db / echoes
        self.scale_db = math.sqrt(squares / echoes - self.level_db**2)

    def add_echo(self, delay_s: float, excess_db: float) -> None:
        self._sums[1:] += 1, math.log(max(delay_s, self._least_delay_s / 4)), excess_db, excess_db**2

    def loss_db(self, delay_s: Floats, range_m: Floats, shares: Floats) -> Floats:
        """(D, K) by spreading and absorption along a detour, for D spectra whose frequencies weigh as `shares`."""
        detour_m = self._speed_m_s * delay_s
        return np.asarray(
            20 * np.log10(1 + detour_m / range_m) + (shares @ self._absorption_db_per_m)[:, None] * detour_m
        )

    def echo_rate(self, delay_s: Floats, duration_s: Floats, excess_db: Floats) -> Floats:
        """Echoes per second and decibel, `delay_s` after the end of a direct sound."""
        when = (1 + delay_s / self.delay_s) ** -2 / (self.delay_s + duration_s)
        return np.asarray(self.echoes_per_hearing * when * student(excess_db - self.level_db, self.scale_db))

    def add_clutter(self, time_s: float, shares: Floats, clusters: int) -> None:
        """Count a sound with this spectrum, at one of so many clusters."""
        fading = math.exp(min(self._clutter_s - time_s, 0) / CLUTTER_MEMORY_S)
        self._clutter_per_s = fading * self._clutter_per_s + shares / (CLUTTER_MEMORY_S * clusters)
        self._clutter_s = max(self._clutter_s, time_s)

    def clutter_rate(self, time_s: Floats, prominence_db: Floats, shares: Floats) -> Floats:
        """(D,) sounds per second and decibel. Insects and rustling leaves each keep to a band."""
        in_band = shares @ self._clutter_per_s / np.square(shares).sum(axis=1)
        per_s = self._quiet_per_s + in_band * np.exp(np.minimum(self._clutter_s - time_s, 0) / CLUTTER_MEMORY_S)
        above_db = np.maximum(prominence_db - 10 * math.log10(SOUND_RATIO), 0)
        return np.asarray(2 * per_s * student(above_db, CLUTTER_SCALE_DB))
