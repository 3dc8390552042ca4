"""The committed ELF files, cycle by cycle, against the converter's pins."""

import random
from itertools import chain, pairwise, repeat

import pytest

from noctule_node.pru import memory, timing
from noctule_node.pru.memory import Control, Ring, SamplerStatus
from tests.pru.bench import CRAFTED_FRAMES, Bench, checked_spans
from tests.pru.emulator.converter import CONVST, FS, SCLK
from tests.pru.emulator.subsystem import Costs

AT_REST = FS | SCLK


def stall_once(bench: Bench, cycles: int, after_writes: int = 0) -> None:
    bench.subsystem.costs.ddr_stall = chain(repeat(0, after_writes), [cycles], repeat(0)).__next__


@pytest.mark.parametrize("latency", timing.PIN_LATENCY_CYCLES)
@pytest.mark.parametrize("edge", ["rise", "fall"])
def test_frames_are_bit_exact_for_either_clock_edge_and_every_latency(edge, latency):
    bench = Bench(shifts_on=edge, latency_cycles=latency).start().run(CRAFTED_FRAMES + 120)
    bench.assert_flawless(CRAFTED_FRAMES + 100)
    assert bench.periods == {702}


@pytest.mark.parametrize("latency", [timing.PIN_LATENCY_CYCLES[0], timing.PIN_LATENCY_CYCLES[-1]])
def test_a_quick_converter_works_too(latency):
    Bench(busy_delay_ns=5, conversion_ns=900, latency_cycles=latency).start().run(60).assert_flawless(40)


def test_each_edge_comes_at_the_cycle_that_the_source_names():
    bench = Bench(waveform=[]).start().run(20)
    start = bench.converter.instants[15]
    frame = [(cycle - start, r30) for cycle, r30 in bench.converter.waveform if start <= cycle < start + 702]
    clocks = [edge for bit in range(32) for edge in ((276 + 12 * bit, 0), (280 + 12 * bit, SCLK))]
    assert frame == [(0, AT_REST | CONVST), (267, AT_REST), (268, SCLK), *clocks, (660, AT_REST)]


@pytest.mark.parametrize("cycles", [703, 704, 800, 1042, 4167, timing.SLOWEST_FRAME_CYCLES])
def test_slower_rates_are_exact(cycles):
    Bench().start(cycles).run(60).assert_flawless(40)


def test_no_jitter_across_the_wraps_of_ring_queue_frame_count_and_timer():
    bench = Bench(ring_frames=256).start()
    first_count = bench.ring.word(Ring.WRITTEN)
    bench.run(2200).assert_flawless(2 * memory.QUEUE_FRAMES)
    assert bench.ring.word(Ring.WRITTEN) < first_count
    for phase in range(0, 702, 26):  # the timer wraps in every part of a frame
        bench = Bench()
        bench.subsystem.timer_offset = 2**32 - timing.POWER_UP_CYCLES - 20 * 702 - phase
        bench.start().run(40).assert_flawless(20)


@pytest.mark.parametrize(("load", "store", "timer"), [(1, 1, 1), (3, 1, 4), (3, 2, 13), (6, 6, 25)])
def test_no_jitter_whatever_loads_and_stores_cost(load, store, timer):
    """Their costs are among the unconfirmed figures, and grow when the ARM or the copier has the same RAM."""
    draw = random.Random(1)
    costs = Costs(load, store, timer, contention=lambda: draw.randrange(40))
    Bench(costs=costs).start().run(300).assert_flawless(280)


def test_no_jitter_and_no_loss_while_ddr_is_slow():
    draw = random.Random(2)
    bench = Bench(costs=Costs(ddr_stall=lambda: draw.choice([0, 0, 6, 40, 300, 3000]))).start().run(500)
    stall_once(bench, timing.CLOCK_HZ * 35 // 10_000)  # 3.5 ms
    bench.run(1200).assert_flawless(1650)


@pytest.mark.parametrize("after_writes", [0, 1])  # the stall hits frames, or their count
@pytest.mark.parametrize("stalled_frames", [1016, 1019, 1022, 1025, 1500])
def test_a_stall_that_laps_the_queue_leaves_a_gap_of_known_size_and_no_jitter(stalled_frames, after_writes):
    bench = Bench().start().run(40)
    stall_once(bench, stalled_frames * 702, after_writes)
    bench.run(stalled_frames + 100).stop()
    spans = checked_spans(bench.chunks)
    assert bench.periods == {702}
    assert len(spans) - 1 == bench.ring.word(Ring.OVERRUNS)
    assert len(spans) == 2 or stalled_frames < memory.QUEUE_FRAMES
    assert spans[0][0] == 0 and spans[-1][1] > len(bench.converter.instants) - timing.SETTLING_FRAMES - 6


def test_the_count_never_runs_ahead_of_the_frames_or_the_losses():
    """A reader looks after every single write to DDR."""
    bench = Bench(ring_frames=64).start()
    bench.subsystem.after_ddr_write = lambda: bench.chunks.extend(bench.reader.read())
    stall_once(bench, 1100 * 702, after_writes=50)
    bench.run(1400)
    (start, _), (_, end) = checked_spans(bench.chunks)
    assert start == 0 and end > 1380


def test_stop_leaves_the_pins_at_rest_and_a_restart_begins_anew():
    bench = Bench()
    for run in (1, 2, 3):
        bench.start(sync_output=True, sync_shortest=20, sync_span=0).run(30)
        assert bench.converter.sync_level
        bench.stop().assert_flawless(16)
        assert (bench.status, bench.converter.r30, bench.converter.resets) == (SamplerStatus.STOPPED, AT_REST, run)
        assert bench.subsystem.halted


@pytest.mark.parametrize("phase", range(0, 702, 54))
def test_a_restart_works_after_the_cores_were_frozen_in_mid_frame(phase):
    bench = Bench().start().run(20)
    bench.subsystem.run(phase)
    bench.subsystem.stop(0)
    bench.subsystem.stop(1)
    bench.subsystem.run(20_000)
    bench.start().run(40).assert_flawless(20)


@pytest.mark.parametrize("good_frames", [0, 30])
@pytest.mark.parametrize(
    ("fault", "status"), [("missing", SamplerStatus.NO_CONVERTER), ("stuck", SamplerStatus.CONVERTER_STUCK)]
)
def test_a_missing_or_stuck_converter_gives_a_status_and_no_false_frame(fault, status, good_frames):
    bench = Bench(fault=None if good_frames else fault).start().run(good_frames)
    bench.converter.fault = fault
    bench.run(10)
    assert (bench.status, bench.converter.r30, bench.subsystem.halted) == (status, AT_REST, True)
    assert len(checked_spans(bench.chunks)) == bool(good_frames)
    bench.converter.fault = None
    bench.start().run(40).assert_flawless(20)


def test_a_missed_instant_gives_a_status_and_never_a_shifted_frame():
    bench = Bench().start().run(30)
    bench.subsystem.costs.contention = lambda: 100
    bench.run(10)
    assert (bench.status, bench.periods, bench.subsystem.halted) == (SamplerStatus.LATE, {702}, True)


def test_a_timer_that_stands_still_gives_a_status():
    bench = Bench()
    bench.subsystem.timer_works = False
    assert bench.start().run(5).status == SamplerStatus.NO_TIMER


def xorshift128(x: int, y: int, z: int, w: int):
    """Marsaglia 2003, Xorshift RNGs."""
    while True:
        t = x ^ x << 11 & 0xFFFF_FFFF
        x, y, z, w = y, z, w, w ^ w >> 19 ^ t ^ t >> 8
        yield w


def sync_intervals(bench: Bench) -> list[int]:
    return [later - earlier for earlier, later in pairwise(bench.converter.sync_edges)]


def test_sync_intervals_follow_the_generator_with_the_full_period():
    assert next(xorshift128(123456789, 362436069, 521288629, 88675123)) == 3701687786  # its known first value
    bench = Bench().start(sync_output=True, sync_shortest=12, sync_span=20, sync_mask=31).run(6000)
    draws = xorshift128(*(bench.control.word(Control.SYNC_SEED + 4 * word) for word in range(memory.SEED_WORDS)))
    expected, newest = [12], 0
    for _ in bench.converter.sync_edges:
        fitting = [draw for _ in range(expected[-1]) if (draw := next(draws) & 31) <= 20]
        newest = fitting[-1] if fitting else newest
        expected.append(12 + newest)
    assert sync_intervals(bench) == [702 * frames for frames in expected[1:-1]]
    assert len(set(expected)) > 17
    bench.assert_flawless(5900)


@pytest.mark.parametrize("cycles", [702, 4000, timing.SLOWEST_FRAME_CYCLES])
def test_the_daemon_asks_for_intervals_of_6_7_to_133_ms(cycles):
    control = Bench().start(cycles, sync_output=True).control
    shortest, span, mask = map(control.word, (Control.SYNC_SHORTEST, Control.SYNC_SPAN, Control.SYNC_MASK))
    frame_s = cycles / timing.CLOCK_HZ
    assert 2 / 300 <= shortest * frame_s < 2 / 300 + frame_s
    assert 40 / 300 - frame_s < (shortest + span) * frame_s <= 40 / 300
    assert span <= mask < 2 * span


def test_sync_intervals_at_the_pin_fill_their_range():
    bench = Bench().start(timing.SLOWEST_FRAME_CYCLES, sync_output=True).run(20_000, read_every=1000)
    intervals_s = [cycles / timing.CLOCK_HZ for cycles in sync_intervals(bench)]
    assert 2 / 300 <= min(intervals_s) < 0.07 < max(intervals_s) <= 40 / 300


def test_each_start_has_a_sync_signal_of_its_own():
    def intervals() -> list[int]:
        return sync_intervals(Bench().start(sync_output=True, sync_shortest=8, sync_span=15, sync_mask=15).run(400))

    assert intervals()[:16] != intervals()[:16]


def test_other_nodes_leave_the_sync_pin_low():
    assert Bench().start(sync_shortest=4, sync_span=3, sync_mask=3).run(100).converter.sync_edges == []
