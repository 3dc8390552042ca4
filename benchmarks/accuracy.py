"""Accuracy on simulated scenes: `python -m benchmarks.accuracy scenes|errors|peers`. `peers` needs that extra."""

import argparse
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import soundfile
from threadpoolctl import threadpool_limits

import noctule
from noctule import simulation as sim
from noctule.cage.air import speed_of_sound

SCENES = "cage pipistrelle horseshoe harmonics buzz water trio reverberant faults hall other-board other-rate"
SCENES += " sound-card room"
ERRORS = {
    "none": {},
    "1 °C": {"temperature_error_c": 1.0},
    "5 °C": {"temperature_error_c": 5.0},
    "1 mm, 0.03°": {"survey_error_m": 0.001, "survey_error_deg": 0.03},
    "5 mm, 0.2°": {"survey_error_m": 0.005, "survey_error_deg": 0.2},
    "5 cm, 4°": {"survey_error_m": 0.05, "survey_error_deg": 4.0},
}
BAND_HZ = (20e3, 100e3)
HEARD_DB = 6.0


@contextmanager
def simulated(name: str, seed: int, **changes: Any) -> Iterator[Any]:
    with tempfile.TemporaryDirectory() as folder:
        yield sim.simulate(folder, replace(sim.PRESETS[name], seed=seed, **changes), write_truth=False)


def row(label: str, name: str, seeds: range, within_m: float = 0.1, **changes: Any) -> None:
    scores = []
    for seed in seeds:
        with simulated(name, seed, **changes) as night:
            scores.append(asdict(sim.score(noctule.locate(night.recording, night.array).calls, night.truth, within_m)))
    mean = {key: np.mean([score[key] for score in scores]) for key in scores[0]}
    cells = "{recall:.1%} | {median_mm:.1f} | {p95_mm:.1f} | {inside_95_ellipsoid:.0%} | {velocity_median_m_s:.2f}"
    counts = f"{sum(score['heard'] for score in scores)} | {sum(score['false'] for score in scores)}"
    print(f"| {label} | {counts} | {cells.format(**mean)} | {mean['level_median_db']:.1f} |", flush=True)


def timed(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    begin = time.process_time()
    return function(*arguments), time.process_time() - begin


def opensoundscape_position(sound: np.ndarray, microphones_m: np.ndarray, rate_hz: float, speed_m_s: float) -> Any:
    """GCC-PHAT against the loudest microphone, then least squares. Its reference needs room for the largest delay."""
    from opensoundscape.localization.localization_algorithms import localize
    from opensoundscape.signal_processing import tdoa

    order = np.argsort(-sound.std(axis=0))
    longest_s = np.linalg.norm(microphones_m - microphones_m[order[0]], axis=1).max() / speed_m_s
    padded = np.pad(sound, ((int(longest_s * rate_hz) + 1,) * 2, (0, 0)))
    options = {"cc_filter": "phat", "sample_rate": rate_hz, "frequency_range": BAND_HZ}
    delays_s = [0.0] + [tdoa(padded[:, other], padded[:, order[0]], longest_s, **options) for other in order[1:]]
    return localize(microphones_m[order], delays_s, "least_squares", speed_m_s)


def music_bearing(sound: np.ndarray, node: noctule.Node, rate_hz: float, speed_m_s: float) -> np.ndarray:
    """NormMUSIC over the front hemisphere at 1.5 degrees, and then about its peak at 0.04."""
    import pyroomacoustics

    spectra = pyroomacoustics.transform.stft.analysis(sound, 128, 32, win=np.hanning(128)).transpose(2, 1, 0)
    board_m, (azimuth, colatitude) = (node.microphones_m - node.microphones_m.mean(axis=0)).T, (0.0, np.pi / 2)
    for reach, points in ((np.pi / 2, 121), (0.03, 87)):
        steps = np.linspace(-reach, reach, points)
        grid = {"azimuth": azimuth + steps, "colatitude": colatitude + steps}
        finder = pyroomacoustics.doa.NormMUSIC(board_m, rate_hz, 128, c=speed_m_s, dim=3, **grid)
        finder.locate_sources(spectra, freq_range=[30e3, 80e3])
        best = finder.grid.values.argmax()
        azimuth, colatitude = finder.grid.azimuth[best], finder.grid.colatitude[best]
    sine = np.sin(colatitude)
    return node.rotation @ np.array([sine * np.cos(azimuth), sine * np.sin(azimuth), np.cos(colatitude)])


def peers(name: str, seed: int, bearings: int) -> None:
    """All get true clocks. The peers also get each node's window around the direct sound, and only nodes that hear."""
    errors: dict[str, list[tuple[float, float]]] = {}
    with simulated(name, seed, start_spread_s=0.0, clock_error_ppm=0.0, clock_wander_ppm=0.0) as night:
        array, speed_m_s = night.array, speed_of_sound(night.array.air)
        read = [soundfile.read(night.recording / f"{node.name}.wav", dtype="float32") for node in array.nodes]
        sounds, rate_hz = [samples for samples, _ in read], read[0][1]
        whole = sim.score(noctule.locate(night.recording, array).calls, night.truth)
    for number, true in enumerate(night.truth.calls):
        half = round((true.duration_s / 2 + 0.001) * rate_hz)
        first, middles = round(true.time_s * rate_hz) - half, np.rint(true.arrival_s * rate_hz).astype(int)
        windows = [sound[first : middles.max() + half] for sound in sounds]
        call, took_s = timed(
            noctule.position_in, dict(zip([n.name for n in array.nodes], windows, strict=True)), rate_hz, array
        )
        at_m = call and night.truth.position_m(true.animal, first / rate_hz + call.time_s)
        errors.setdefault("Noctule, position", []).append(
            (np.linalg.norm(call.position_m - at_m) * 1e3 if call else np.inf, took_s)
        )

        heard = np.flatnonzero(true.snr_db >= HEARD_DB)
        frames = np.arange(len(windows[0]))[:, None] + first
        direct = np.hstack([windows[k][:, :5] * (np.abs(frames - middles[k]) < half) for k in heard])
        microphones_m = np.vstack([array.nodes[k].world_microphones_m for k in heard])
        point_m, took_s = timed(opensoundscape_position, direct, microphones_m, rate_hz, speed_m_s)
        errors.setdefault("OpenSoundscape, position", []).append(
            (np.linalg.norm(point_m - true.position_m) * 1e3, took_s)
        )

        if number < bearings:
            best = int(true.snr_db.argmax())
            node, window = array.nodes[best], sounds[best][middles[best] - half : middles[best] + half]
            toward = true.position_m - node.world_microphones_m.mean(axis=0)
            own, own_s = timed(noctule.bearing_in, window, rate_hz, array, node.name)
            other, other_s = timed(music_bearing, window[:, :5], node, rate_hz, speed_m_s)
            for label, direction, took_s in (("Noctule", own.direction, own_s), ("pyroomacoustics", other, other_s)):
                miss_deg = np.degrees(np.linalg.norm(direction - toward / np.linalg.norm(toward)))
                errors.setdefault(f"{label}, bearing", []).append((miss_deg, took_s))
    print(
        f"{name}: `locate`, given nothing: {whole.recall:.0%}, median {whole.median_mm:.1f} mm, 95 % {whole.p95_mm:.1f} mm"
    )
    for label, pairs in errors.items():
        (misses, times_s), (unit, limit) = np.array(pairs).T, ("mm", 100) if "position" in label else ("degrees", 5)
        median, worst = np.percentile(misses[misses < limit], [50, 95])
        figures = f"median {median:.3g} {unit}, 95 % {worst:.3g}; {np.median(times_s) * 1e3:.3g} ms of CPU"
        print(f"  {label}: {np.mean(misses < limit):.0%} within {limit} {unit}, {figures}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["scenes", "errors", "peers"])
    parser.add_argument("--seed", type=int, default=20, help="the first of three")
    arguments = parser.parse_args()
    seeds = range(arguments.seed, arguments.seed + 3)
    threadpool_limits(1)
    if arguments.part == "peers":
        peers("cage", arguments.seed, bearings=20)
        peers("pipistrelle", arguments.seed, bearings=0)
    else:
        print("| | Calls | False | Placed | Median mm | 95 % mm | Inside 95 % | Velocity m/s | Level dB |")
        for scene in SCENES.split() * (arguments.part == "scenes"):
            row(f"`{scene}`", scene, seeds)
        for label, changes in ERRORS.items() if arguments.part == "errors" else ():
            row(label, "cage", seeds, 1.0, **changes)
