"""What a sound's waveform, direction and fixes say about each of its explanations."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from noctule.association.explanations import Rates
from noctule.association.fixes import SPOILT_SHARE, bearing_sd_rad
from noctule.association.peaks import COPY_POWER
from noctule.association.places import PlacePrior
from noctule.association.recent_calls import RecentCall
from noctule.association.relations import image_density, same_call_density
from noctule.association.sounds import Sound
from noctule.dsp.onset import Onset
from noctule.position.solve import SPEED_SD_M_S
from noctule.tracking import motion
from noctule.types import Floats

NEGLIGIBLE_SHARE = 3e-3  # of the greatest rate, below which a recent call is left out
COMPARED_SHARE = 0.03  # of the rate of a new call, below which a recent call's waveform is not compared
COPY_SHARE = 0.9  # of the clean direct sounds and echoes of a call, that have its waveform
REPEAT_SHARE = 0.3  # of an animal's calls, that have the waveform of its last
CLUTTER_CELLS = 4.0  # the time-bandwidth product of the sweep that a rustle or a tick happens to have
OUT_OF_BAND_SHARE = 1e-3  # of the calls, that are strongest beyond the band that is listened to
NEAR_IMAGE_SHARE = 0.4  # of the echoes, that pass each spare measurement of a fix without being a true image
IMAGE_SHARE = 0.3  # of the echoes, that reach the other clusters off the same surface or object


@dataclass(frozen=True, eq=False)
class Odds:
    """The rates of one sound's explanations, for the K recent calls that matter."""

    calls: list[RecentCall]
    new: float
    clutter: float
    next: Floats  # (K,)
    direct: Floats
    echo: Floats
    retry: Floats

    @staticmethod
    def of(rates: Rates, row: int, calls: Sequence[RecentCall]) -> "Odds":
        following, direct, echo = rates.next[row], rates.direct[row], rates.echo[row]
        least = NEGLIGIBLE_SHARE * max(rates.new[row], following.max(initial=0))
        kept = np.flatnonzero(following + direct + echo > least)
        new, clutter = float(rates.new[row]), float(rates.clutter[row])
        return Odds(
            [calls[index] for index in kept.tolist()],
            new,
            clutter,
            following[kept],
            direct[kept],
            echo[kept],
            rates.retry[row, kept],
        )

    @property
    def call(self) -> float:
        return self.new + float(self.next.sum())

    @property
    def promise(self) -> float:
        """The odds that measuring more of the sound adds to what is known."""
        return self.call_odds * (1 + float(self.retry @ self.direct) / self.call)

    @property
    def call_odds(self) -> float:
        return self.call / (self.clutter + float(self.direct.sum() + self.echo.sum()) + 1e-300)


def with_waveform(odds: Odds, sound: Sound) -> Odds:
    """A call is one clean sweep or tone, and reverberation and clutter are not. A clean echo is a copy of its call."""
    template = sound.template
    assert template is not None
    clean, copy = sound.cleanness, np.zeros(len(odds.calls))
    for index in np.flatnonzero(odds.echo + odds.direct > COMPARED_SHARE * odds.call).tolist():
        likeness = sound.likeness_to(odds.calls[index].sound)
        copy[index] = clean * likeness.shared * ((COPY_POWER + 1) * likeness.correlation**COPY_POWER - 1)
    cells = len(sound.detection.contour.frame) / 2 if isinstance(template, Onset) else template.time_bandwidth
    # A tick is clean too, but only a sweep that the filter compresses many times is unlikely of clutter.
    as_call, as_clutter = 0.2 + 2.4 * clean**2, 2 * math.exp(-(clean**2) * cells / CLUTTER_CELLS) + 0.05
    as_call *= 1 - (1 - OUT_OF_BAND_SHARE) * sound.detection.share_at_edges
    following = odds.next * as_call * (1 + REPEAT_SHARE * copy)
    direct, echo = odds.direct * (1 + COPY_SHARE * copy), odds.echo * (1 + COPY_SHARE * copy)
    return Odds(odds.calls, odds.new * as_call, odds.clutter * as_clutter, following, direct, echo, odds.retry)


@dataclass(frozen=True, eq=False)
class Expectations:
    """Where each of the K recent calls was made, and where its animal should be by now."""

    known: Floats  # (K,) whether the animal's place is known
    prior: PlacePrior  # with one animal for each that is known

    @staticmethod
    def of(odds: Odds, sound: Sound, anywhere: PlacePrior, speed_m_s: float) -> "Expectations":
        known = np.array([call.motion is not None for call in odds.calls], bool)
        motions = [call.motion for call in odds.calls if call.motion is not None]
        flight_s = np.array([math.dist(each.mean[:3], sound.source.cluster.centre_m) / speed_m_s for each in motions])
        means, covariances = motion.expect(motions, sound.time_s - flight_s)
        anywhere_share = (odds.new + float(odds.next[~known].sum())) / odds.call
        shares, places = odds.next[known] / odds.call, (means[:, :3], covariances[:, :3, :3])
        prior = PlacePrior(anywhere.volume, anywhere.centres_m, anywhere.expected_m, anywhere_share, shares, *places)
        return Expectations(known, prior)


def with_direction(odds: Odds, sound: Sound, expectations: Expectations) -> Odds:
    """An animal calls from where it is, and its echoes come from anywhere."""
    seed = sound.seed
    if seed is None or seed.lobe is None or not odds.calls:
        return odds
    centre_m, prior = seed.cluster.centre_m, expectations.prior
    # An unknown place has a direction of zero length, which leaves the rate as it is.
    towards, spread_m2 = np.zeros((2, len(odds.calls), 3)), np.zeros((2, len(odds.calls)))
    towards[0, expectations.known] = prior.means_m - centre_m
    spread_m2[0, expectations.known] = np.einsum("kii->k", prior.covariances_m2) / 3
    for index, call in enumerate(odds.calls):
        other, flown_m2 = call.sound.seed, (SPEED_SD_M_S / 2 * (sound.time_s - call.sound.time_s)) ** 2
        if call.fix is not None:
            towards[1, index], spread_m2[1, index] = call.fix.solution.position_m - centre_m, call.fix.solution.sd_m**2
        elif other is not None and other.lobe is not None and other.cluster is seed.cluster:
            towards[1, index] = other.bearing[0] * call.range_m / 2
            if not expectations.known[index]:
                towards[0, index], spread_m2[0, index] = towards[1, index], flown_m2
        spread_m2[1, index] += flown_m2
    range_m = np.linalg.norm(towards, axis=2) + 1e-9
    variance = bearing_sd_rad(seed, range_m) ** 2 + spread_m2 / range_m**2
    factor = np.zeros_like(range_m)
    for lobe in seed.lobes:
        off_rad2 = np.square(towards / range_m[..., None] - seed.in_lobe(lobe).bearing[0]).sum(axis=2)
        factor += lobe.probability * (1 + 1 / variance) * (1 + off_rad2 / (4 * variance)) ** -3
    factor = np.where(range_m > 1e-6, SPOILT_SHARE + (1 - SPOILT_SHARE) * factor, 1.0)
    return replace(odds, next=odds.next * factor[0], direct=odds.direct * factor[1])


def with_fixes(
    odds: Odds, unmatched: Odds, sound: Sound, expectations: Expectations, unmatched_share: float, is_sure: bool = True
) -> tuple[Odds, Floats]:
    """The rates once the sound's fixes are known, and the log-odds of each fix against none, if it is a call.

    `odds` is without the seed's direction, which is part of every fix. `unmatched` is with it. Only a fix that
    `is_sure` can place a known call that had none.
    """
    fixes, prior = sound.fixes or [], expectations.prior
    points_m = np.array([fix.solution.position_m for fix in fixes]).reshape(-1, 3)
    spreads_m2 = np.array([fix.spread_m2 for fix in fixes]).reshape(-1, 3, 3)
    log_evidence = np.array([fix.log_evidence_m3 for fix in fixes])
    largest = float(log_evidence.max(initial=0))
    evidence, none = np.exp(log_evidence - largest), unmatched_share * math.exp(-largest)
    diffuse = prior.diffuse(points_m, spreads_m2)
    following = np.repeat(diffuse[:, None], len(odds.calls), axis=1)
    following[:, expectations.known] = prior.each(points_m, spreads_m2)
    same, image = np.zeros((2, len(fixes), len(odds.calls)))
    least = NEGLIGIBLE_SHARE * odds.new
    for index, call in enumerate(odds.calls):
        if call.fix is None:
            same[:, index] = diffuse
        else:
            for row, fix in enumerate(fixes):
                same[row, index] = same_call_density(sound, fix, call, call.fix) if odds.direct[index] > least else 0
                image[row, index] = image_density(sound, fix, call, call.fix) if odds.echo[index] > least else 0
    # Echoes off one wall come from nearly one place, so a few of them agree more often than chance would have it.
    image += (diffuse * NEAR_IMAGE_SHARE ** np.array([1 + fix.solution.redundancy for fix in fixes]))[:, None]
    # A sound takes the place of a call that it is part of, if that has no fix or is timed less well.
    is_better = [call.fix is None or (sound.outdoes(call.sound) and call.time_s is None) for call in odds.calls]
    replaces = is_sure * odds.direct * is_better
    anew = odds.new * diffuse + same @ replaces
    each = evidence * (anew + following @ odds.next)
    return Odds(
        odds.calls,
        float(evidence @ anew) + none * unmatched.new,
        unmatched.clutter * math.exp(-largest),
        odds.next * (evidence @ following) + none * unmatched.next,
        (odds.direct - replaces) * (evidence @ same) + none * unmatched.direct,
        odds.echo * (IMAGE_SHARE * evidence @ image + (1 - IMAGE_SHARE) * math.exp(-largest)),
        odds.retry,
    ), np.log(each + 1e-300) + largest - math.log(unmatched_share * unmatched.call)
