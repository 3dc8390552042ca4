"""Places at which the peaks of several clusters could be one call."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, product

import numpy as np

from noctule.dsp.densities import log_normal
from noctule.types import Floats, Integers

NEAREST_M = 0.1
SPREAD_CLUSTERS = 8  # the clearest, from which the triples are drawn
MOST_TRIPLES = 12
PEAKS_IN_TRIPLES = 3


@dataclass(frozen=True, eq=False)
class PeakTable:
    """Up to K peaks at each of C clusters, beside the seed: the arrival from which the template was taken."""

    seed_m: Floats  # (3,)
    microphones_m: Floats  # (C, 3) that were listened to
    lag_m: Floats  # (C, K) path beyond the seed's; NaN where there are fewer peaks
    gain: Floats  # (C, K) as `PeakOdds.log_gain_m` has it; minus infinity where there are fewer peaks

    def assign(self, points_m: Floats, sd_m: Floats) -> tuple[Floats, Integers]:
        """The log-odds that the peaks give each of the points (N, 3), and the peak (N, C) that it takes, or -1."""
        expected_m = _distance(points_m[:, None] - self.microphones_m) - _distance(points_m - self.seed_m)[:, None]
        gain = self.gain + log_normal(self.lag_m - expected_m[..., None], sd_m[..., None])
        gain = np.where(gain > 0, gain, 0.0)
        best = gain.max(axis=2)
        return best.sum(axis=1), np.where(best > 0, gain.argmax(axis=2), -1)


def along_ray(table: PeakTable, direction: Floats) -> Floats:
    """(N, 3) where the seed's bearing meets the hyperboloid of each peak.

    Going along a bearing, instead of pairing detections by time, cannot take a neighbouring call of a buzz.
    """
    base_m = table.seed_m - table.microphones_m
    with np.errstate(divide="ignore", invalid="ignore"):
        squares = (base_m * base_m).sum(axis=1)[:, None] - table.lag_m**2
        range_m = squares / (2 * (table.lag_m - (base_m @ direction)[:, None]))
    return np.asarray(table.seed_m + range_m[(range_m > NEAREST_M) & (range_m < np.inf), None] * direction)


def from_triples(table: PeakTable) -> Floats:
    """(N, 3) where the hyperboloids of three peaks meet, for a seed with no bearing. Most triples meet twice."""
    base_m = table.microphones_m - table.seed_m
    counts = np.minimum(np.isfinite(table.gain).sum(axis=1), PEAKS_IN_TRIPLES).tolist()
    clearest = [index for index in np.argsort(-table.gain[:, 0])[:SPREAD_CLUSTERS].tolist() if counts[index]]
    triples: Sequence[tuple[int, ...]] = list(combinations(clearest, 3))
    if not triples:
        return np.empty((0, 3))
    spread = np.linalg.svd(base_m[np.array(triples)], compute_uv=False)[:, 1] * np.maximum(
        table.gain[np.array(triples), 0].min(1), 1
    )
    triples = [triples[index] for index in np.argsort(-spread)[:MOST_TRIPLES].tolist()]
    picks = np.array([(triple, peaks) for triple in triples for peaks in product(*(range(counts[c]) for c in triple))])
    base_m, lag_m = base_m[picks[:, 0]], table.lag_m[picks[:, 0], picks[:, 1]]
    # With r the range from the seed, each peak is linear in (x, y, z, r). Three leave a line, which meets |x| = r.
    left, extents, right = np.linalg.svd(np.concatenate([base_m, lag_m[..., None]], axis=2))
    squares = ((base_m * base_m).sum(axis=2) - lag_m**2) / 2
    point = np.einsum("nj,njk->nk", np.einsum("nij,ni->nj", left, squares) / (extents + 1e-9), right[:, :3])
    line, metric = right[:, 3], np.array([1.0, 1.0, 1.0, -1.0])
    a, b, c = (line * line) @ metric, (line * point) @ metric, (point * point) @ metric
    root = np.sqrt(np.maximum(b * b - a * c, 0))
    found = np.concatenate([point + ((sign * root - b) / (a + 1e-12))[:, None] * line for sign in (1, -1)])
    return np.asarray(table.seed_m + found[found[:, 3] > NEAREST_M, :3])


def _distance(vectors: Floats) -> Floats:
    return np.asarray(np.sqrt((vectors * vectors).sum(axis=-1)))
