"""One bearing, or one position, from a window of samples that holds one call. For those who detect calls themselves."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from noctule.association.places import PlacePrior, choose
from noctule.association.reliability import UNMATCHED_SHARE
from noctule.association.search import Context, Search
from noctule.cage.array import Array
from noctule.cage.clusters import Cluster, clusters_of, volume_of
from noctule.detection.detections import Detection
from noctule.detection.noise import FAINTEST
from noctule.detection.regions import RISE_ROWS, SOUND_RATIO, regions_in
from noctule.detection.ridges import ridges_of
from noctule.detection.template import own_template
from noctule.direction.arrival import MISMATCH_SD_S, Arrival
from noctule.direction.grid import front_of
from noctule.direction.measuring import measure_peak
from noctule.dsp.excerpt import Excerpt, fast_length
from noctule.dsp.matched_filter import Peak
from noctule.dsp.stft import Stft
from noctule.dsp.template import Template
from noctule.errors import InputError
from noctule.position.boards import UNKNOWN_MISMATCH_M, Boards
from noctule.position.model import Medium
from noctule.results.findings import Bearing, Call
from noctule.types import Floats


@dataclass(frozen=True, eq=False)
class _Window:
    """An `ExcerptSource` with nothing but these samples."""

    cluster: Cluster
    samples: Floats  # (members, frames)
    stft: Stft
    noise: Floats
    power: Floats  # the spectrogram of the first member

    @staticmethod
    def of(cluster: Cluster, samples: Floats, stft: Stft) -> "_Window":
        if samples.ndim != 2 or samples.shape[1] <= max(cluster.columns) or len(samples) < 4 * stft.hop:
            remedy = f"Give (frames, channels) with at least {4 * stft.hop} frames and all of its channels"
            raise InputError(cluster.name, f"its window has the shape {samples.shape}", remedy)
        own = samples.T[cluster.columns].astype(np.float32)
        power = stft.power(own[0])
        noise = max(float(np.sort(power, axis=None)[power.size // 2]) / math.log(2), FAINTEST)
        return _Window(cluster, own, stft, np.full(power.shape[1], noise, np.float32), power)

    def excerpt(self, start_s: float, end_s: float, microphones: int | None = None) -> Excerpt:
        rate_hz = self.stft.rate_hz
        first = round(start_s * rate_hz) - self.stft.hop
        samples = self._cut(first, fast_length(int((end_s - start_s) * rate_hz) + 2 * self.stft.hop), microphones)
        return Excerpt(samples, first / rate_hz, rate_hz, self.stft, self.noise)

    def clock_sd_s(self, time_s: float) -> float:
        return 0.0

    def loudest(self, array: Array, speed_m_s: float) -> tuple[Template, Peak, Arrival] | None:
        # Silence before the window lets a call that begins with it have an onset.
        stft, power = self.stft, np.vstack([np.tile(self.noise, (RISE_ROWS, 1)), self.power])
        ratio = power / self.noise
        ridges = ridges_of(ratio, regions_in(ratio, 0), np.zeros(len(self.noise), int))
        ridge = max(ridges, key=lambda each: each.prominence, default=None)
        if ridge is None or ridge.prominence < SOUND_RATIO:
            return None
        detection = Detection(stft, -RISE_ROWS * stft.hop, ridge, power, self.noise)
        template = own_template(detection, lambda first, count: self._cut(first, count, 1)[0], stft.rate_hz)
        peak, cone = Peak(detection.frame / stft.rate_hz, 0.0, math.inf), front_of(self.cluster, _volume(array))
        arrival = template and measure_peak(self, template, peak, cone, speed_m_s, UNKNOWN_MISMATCH_M)
        return (template, peak, arrival) if template and arrival else None

    def _cut(self, first: int, count: int, microphones: int | None) -> Floats:
        """Beyond its ends the window is mirrored, which keeps up the noise and matches no sweep."""
        frames, last = np.arange(first, first + count), self.samples.shape[1] - 1
        return np.asarray(self.samples[:microphones].take(last - np.abs(np.abs(frames) % (2 * last) - last), axis=1))


def bearing_in(samples: Floats, rate_hz: float, array: Array, node: str) -> Bearing | None:
    """The direction of the loudest call in a node's samples (frames, channels). Time counts from the first frame."""
    board = next((each for each in _clusters(array) if each.name == node and each.gives_direction), None)
    if board is None:
        raise InputError(node, "the array has no board of that name", "Give the name of one of its nodes")
    speed_m_s = Medium.of(array).speed_m_s
    found = _Window.of(board, samples, _stft(rate_hz, array.band_hz)).loudest(array, speed_m_s)
    # With no other calls to judge the board by, its error comes from this call's own misfit.
    return found and replace(found[2], mismatch_m=MISMATCH_SD_S * speed_m_s).as_bearing()


def position_in(samples: Mapping[str, Floats], rate_hz: float, array: Array) -> Call | None:
    """The position of the loudest call in each node's samples (frames, channels), all from the same instant on.

    With no track to tell its velocity, it is less sure than the position that `locate` gives.
    """
    stft, medium = _stft(rate_hz, array.band_hz), Medium.of(array)
    windows = [
        _Window.of(each, samples[each.node.name], stft) for each in _clusters(array) if each.node.name in samples
    ]
    windows.sort(key=lambda window: -window.power.max() / window.noise[0])
    found = windows[0].loudest(array, medium.speed_m_s) if windows else None
    if found is None:
        return None
    (template, peak, seed), boards = found, Boards(medium.speed_m_s)
    prior = PlacePrior(_volume(array), np.array([window.cluster.centre_m for window in windows]))
    fixes = Search(boards.corrected(seed), peak, windows, template, Context(medium, boards, prior)).fixes()
    if not fixes:
        return None
    log_odds = np.array([prior.log_odds(fix) for fix in fixes]) - math.log(UNMATCHED_SHARE)
    fix, reason = choose(fixes, log_odds, [1.0] * len(fixes), prior)
    if fix is None or reason:
        return None
    solution = fix.solution
    return Call(1, solution.time_s, solution.position_m, solution.covariance[:3, :3] + solution.wind_covariance_m2)


_clusters = lru_cache(maxsize=8)(clusters_of)
_stft = lru_cache(maxsize=8)(Stft.of)
_volume = lru_cache(maxsize=8)(volume_of)
