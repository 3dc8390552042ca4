"""The committed firmware is what its source gives, and the tests notice when that source is wrong."""

import shutil
from pathlib import Path

import pytest

from noctule_node.pru.firmware import IMAGES
from tests.pru import bench
from tests.pru import test_firmware as proofs
from tests.pru.toolchain import PROJECT, make, tools

pytestmark = pytest.mark.system


def built(folder: Path, file: str = "sampler.S", old: str = "", new: str = "") -> tuple[bytes, ...]:
    """The firmware built from a copy of the source in which the first `old` is replaced by `new`."""
    tools()
    source = shutil.copytree(PROJECT / "pru", folder / "pru")
    (folder / "node").symlink_to(PROJECT / "node")
    text = (source / file).read_text()
    assert old in text
    (source / file).write_text(text.replace(old, new, 1))
    make("gnu", f"OUT={folder}", folder=source)
    return tuple((folder / image.name).read_bytes() for image in IMAGES)


def test_a_rebuild_gives_the_committed_bytes(tmp_path):
    assert built(tmp_path) == bench.COMMITTED, "run `make firmware` and commit the result"


def bit_exact():
    for edge in ("rise", "fall"):
        for latency in (4, 7):
            proofs.test_frames_are_bit_exact_for_either_clock_edge_and_every_latency(edge, latency)


def lapped():
    for frames in (1022, 1025):
        proofs.test_a_stall_that_laps_the_queue_leaves_a_gap_of_known_size_and_no_jitter(frames, 1)


START = "set     r30, r30, PIN_CONVST"
FALL = "clr     r30, r30, PIN_SCLK"
NEXT = "add     instant, instant, period"
SHIFT = "adc     line_{0}, line_{0}, line_{0}"
LINES = "\n        add     scratch, scratch, scratch\n        ".join
FRAMES = "sbbo    &batch, ring_frames, place, BATCH_FRAMES * FRAME_BYTES"
COUNT_FIRST = "add scratch, copied, BATCH_FRAMES\n sbbo &scratch, ring, RING_WRITTEN, 4\n "
MISTAKES = {
    "a short CONVST": ("sampler.S", START, f"{START}\n IDLE\n IDLE\n clr r30, r30, PIN_CONVST", bit_exact, "powers"),
    "swapped lines": ("sampler.S", LINES(map(SHIFT.format, "cb")), LINES(map(SHIFT.format, "bc")), bit_exact, "wrong"),
    "swapped channels": ("sampler.S", "frame_b.w0, line_b.w2", "frame_b.w0, line_b.w0", bit_exact, "wrong"),
    "a cycle too many a frame": ("sampler.S", NEXT, f"{NEXT}\n add instant, instant, 1", bit_exact, "703"),
    "a cycle too many a bit": ("sampler.S", FALL, f"{FALL}\n IDLE", bit_exact, "periods"),
    "a cycle too many before CONVST": (
        "sampler.S",
        START,
        f"IDLE\n {START}",
        proofs.test_each_edge_comes_at_the_cycle_that_the_source_names,
        "266",
    ),
    "a wait that rounds": (
        "sampler.S",
        "IDLE\neven:",
        "\neven:",
        lambda: (
            proofs.test_no_jitter_whatever_loads_and_stores_cost(3, 2, 12) or proofs.test_slower_rates_are_exact(703)
        ),
        "periods",
    ),
    "a bit too few": ("sampler.S", "bits, 32", "bits, 31", bit_exact, "wrong"),
    "an early read": ("sampler.S", "due, BUSY_LOW_CYCLE", "due, BUSY_LOW_CYCLE - 4", bit_exact, "powers|periods"),
    "no reset": ("sampler.S", "set     r30, r30, PIN_RESET", "IDLE", bit_exact, "no RESET"),
    "a closed port": ("copier.S", "clr     scratch, scratch", "set     scratch, scratch", bit_exact, "closed port"),
    "an unseen overrun": ("copier.S", "qblt    overrun, waiting, queue_mask", "", lapped, "wrong"),
    "a count before its frames": (
        "copier.S",
        FRAMES,
        COUNT_FIRST + FRAMES,
        proofs.test_the_count_never_runs_ahead_of_the_frames_or_the_losses,
        "wrong",
    ),
    "a weaker generator": (
        "sampler.S",
        "random_x, 11",
        "random_x, 12",
        proofs.test_sync_intervals_follow_the_generator_with_the_full_period,
        "==",
    ),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_the_proofs_fail_on_firmware_that_is_broken_on_purpose(mistake, tmp_path, monkeypatch):
    file, old, new, proof, complaint = MISTAKES[mistake]
    monkeypatch.setattr(bench, "COMMITTED", built(tmp_path, file, old, new))
    with pytest.raises(AssertionError, match=complaint):
        proof()
