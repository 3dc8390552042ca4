from dataclasses import replace

import numpy as np
import pytest

import noctule
from noctule import simulation
from noctule.imaging.calls import separate_calls
from tests.imaging.overlap import excerpts_of, imaged, miss_m, two_bats


def heard(scene):
    truth = simulation.truth_of(scene)
    return excerpts_of(scene, truth), scene.stated_array(), truth.calls


def short(name, **changes):
    return replace(simulation.PRESETS[name], seconds=0.6, start_spread_s=0.01, seed=9, **changes)


def assert_all_true(calls, true_calls, within_m):
    for call in calls:
        assert min(miss_m([call], true) for true in true_calls) < within_m


@pytest.mark.parametrize("name", ["cage", "pipistrelle", "harmonics", "water", "reverberant", "faults", "other-rate"])
def test_one_call_is_placed_within_2_cm_and_its_echoes_are_not(name):
    excerpts, array, true_calls = heard(short(name))
    for true in true_calls[1:4]:
        [call] = imaged(excerpts, array, true.time_s)
        assert miss_m([call], true) < 0.02
        error_m = call.position_m - true.position_m
        assert error_m @ np.linalg.solve(call.covariance_m2, error_m) < 16
        assert -15 < call.level_db - true.source_level_db < 3


def test_two_calls_that_overlap_in_time_and_band_are_each_placed_within_5_cm():
    both = []
    for seed in range(10):
        excerpts, array, true_calls = heard(two_bats(seed))
        assert len(true_calls) == 2
        calls = imaged(excerpts, array, true_calls[0].time_s)
        assert_all_true(calls, true_calls, 0.1)
        both.append(all(miss_m(calls, true) < 0.05 for true in true_calls))
    assert sum(both) >= 9


def test_a_quieter_bat_that_calls_just_as_its_neighbours_call_passes_is_no_echo():
    scene = two_bats(0)
    callers = tuple(
        replace(caller, flight=simulation.Straight((x_m, 1.9, 1.5), (0.0, 4.0, 0.0)), level_db=level_db, span_s=span_s)
        for caller, x_m, level_db, span_s in zip(
            scene.callers, (3.2, 3.8), (117, 105), ((0.15, 0.1506), (0.1517, 0.1523)), strict=True
        )
    )
    excerpts, array, true_calls = heard(replace(scene, callers=callers))
    calls = imaged(excerpts, array, 0.15)
    assert len(calls) == 2 and all(miss_m(calls, true) < 0.05 for true in true_calls)


def test_a_long_constant_call_is_placed_once_between_the_sweeps_at_its_ends():
    excerpts, array, true_calls = heard(short("horseshoe", room=None))
    for true in true_calls[1:3]:
        [call] = imaged(excerpts, array, true.time_s)
        assert abs(call.time_s - true.time_s) < 2e-3 and miss_m([call], true) < 0.02


def test_mirror_images_inside_a_roomy_volume_are_no_bats():
    excerpts, array, true_calls = heard(short("cage"))
    roomy = replace(array, volume=noctule.Volume(array.volume.min_m - 2.5, array.volume.max_m + 2.5))
    for stated in (roomy, replace(array, volume=None)):
        calls = imaged(excerpts, stated, true_calls[2].time_s)
        assert miss_m(calls, true_calls[2]) < 0.02
        assert_all_true(calls, true_calls, 0.02)


def test_the_covariance_covers_the_error_of_a_tape_measure_survey():
    excerpts, array, true_calls = heard(short("unsurveyed"))
    [call] = imaged(excerpts, array, true_calls[2].time_s)
    error_m = call.position_m - true_calls[2].position_m
    assert np.linalg.norm(error_m) < 0.5 and error_m @ np.linalg.solve(call.covariance_m2, error_m) < 12


def test_two_roughly_placed_nodes_need_no_start_and_a_wrong_one_makes_no_call():
    excerpts, array, true_calls = heard(short("unsurveyed", room=None))
    true = true_calls[2]
    loudest = [array.nodes[index].name for index in np.argsort(-true.snr_db)[:2]]
    pair = {name: excerpts[name] for name in loudest}
    for starts in ([], [true]):
        [call] = imaged(pair, array, true.time_s, starts)
        error_m = call.position_m - true.position_m
        assert miss_m([call], true) < 0.6 and error_m @ np.linalg.solve(call.covariance_m2, error_m) < 12
    calls = imaged(excerpts, array, true.time_s, [replace(true, position_m=np.array([1.0, 1.0, 1.0]))])
    assert len(calls) == 1 and miss_m(calls, true) < 0.5


def test_faults_silence_and_missing_excerpts_give_no_call():
    excerpts, array, _ = heard(short("empty"))
    silent = {name: (0 * samples, *rest) for name, (samples, *rest) in excerpts.items()}
    brief = {name: (samples[:100], *rest) for name, (samples, *rest) in excerpts.items()}
    for given in (excerpts, silent, brief, {}):
        assert separate_calls(given, array, 0.3) == []


def test_scattered_microphones_are_imaged_too():
    excerpts, array, true_calls = heard(short("sound-card"))
    [call] = imaged(excerpts, array, true_calls[2].time_s)
    assert miss_m([call], true_calls[2]) < 0.02


def test_a_recording_is_imaged_at_an_arrival_time(tmp_path):
    made = simulation.simulate(tmp_path / "night", "cage", seconds=1.5, seed=4, write_truth=False)
    true = made.truth.calls[5]
    calls = noctule.image_calls(made.recording, made.array_file, true.arrival_s[0])
    assert miss_m(calls, true) < 0.02
    assert noctule.image_calls(made.recording, made.array_file, 100.0) == []
