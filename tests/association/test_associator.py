"""The verdicts on what one microphone has heard."""

import math

import numpy as np
import pytest

from noctule.association.associator import Associator
from noctule.detection.method import Method
from noctule.measures.call import judged_sound_of
from noctule.recording.blocks import Block
from noctule.results.findings import Kind
from tests.detection.made import ARRAY, RATE_HZ, flat, listened, long_tone, mixed, sweep


def verdicts_on(source, detections):
    associator = Associator(ARRAY, Method())
    for timed in detections:
        associator.add(timed)
    return sorted(associator.advance([source], math.inf, math.inf), key=lambda verdict: verdict.sound.time_s)


def test_each_echo_names_its_own_call():
    calls = [
        (start_s + lag_s, gain * sweep()) for start_s in (0.1, 0.18, 0.26) for lag_s, gain in ((0, 0.05), (0.01, 0.008))
    ]
    verdicts = verdicts_on(*listened(mixed(*calls, seconds=0.4)))
    assert [verdict.kind for verdict in verdicts] == [Kind.UNPLACED, Kind.ECHO] * 3
    assert [echo.call.sound for echo in verdicts[1::2]] == [call.sound for call in verdicts[::2]]
    assert min(verdict.margin for verdict in verdicts) > 0


@pytest.mark.parametrize("shape", [sweep, flat, long_tone])
def test_a_sound_whose_samples_are_gone_after_a_stall_is_still_listed(shape):
    source, detections = listened(mixed((0.15, 0.05 * shape())))
    for _ in range(2):
        later = Block(source.cluster.node.name, 0, source.buffer.end, np.zeros((9000, 1), np.float32), RATE_HZ)
        source.buffer.append(later, 0)
    assert source.buffer.first > detections[0][1].frames[1]
    [verdict] = verdicts_on(source, detections)
    assert judged_sound_of(verdict).time_s == pytest.approx(0.15 + len(shape()) / RATE_HZ / 2, abs=1e-3)
