"""Accuracy on simulated scenes: `python -m benchmarks.accuracy field|scenes|errors|peers`. `peers` needs that extra."""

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
from noctule.dsp.excerpt import fast_length

SCENES = "cage pipistrelle horseshoe harmonics buzz water trio reverberant faults hall other-board other-rate"
SCENES += " sound-card room"
FIELD = {  # how near a row must be to its call, in metres
    **dict.fromkeys(["boards", "crude", "long-tone", "trill", "click-pairs", "mixed", "swarm"], 0.1),
    "flat": 0.3,
    "pond": 0.5,
    "meadow": 1.5,
}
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
LAG_FRAMES = 128  # the largest delay within a board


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


def opensoundscape_position(
    sound: np.ndarray, starts_s: np.ndarray, microphones_m: np.ndarray, rate_hz: float, speed_m_s: float
) -> Any:
    """GCC-PHAT against the loudest microphone, then least squares. Each column of `sound` has its own start."""
    from opensoundscape.localization.localization_algorithms import localize
    from opensoundscape.signal_processing import tdoa

    order, options = np.argsort(-sound.std(axis=0)), {"sample_rate": rate_hz, "frequency_range": BAND_HZ}
    lags_s = [0.0] + [tdoa(sound[:, other], sound[:, order[0]], LAG_FRAMES / rate_hz, **options) for other in order[1:]]
    return localize(microphones_m[order], lags_s + starts_s[order] - starts_s[order[0]], "least_squares", speed_m_s)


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


def compare(
    label: str, solve: Callable[..., Any], cases: list[tuple[tuple, Callable[[Any], float]]], limit: float
) -> None:
    """Each case holds the solver's arguments and a function that gives the error of its answer."""
    misses, times_s = [], []
    for arguments, error in cases:
        begin = time.process_time()
        answer = solve(*arguments)
        times_s.append(time.process_time() - begin)
        misses.append(np.inf if answer is None else error(answer))
    near = [miss for miss in misses if miss < limit]
    figures = "{:.3g} | {:.3g}".format(*np.percentile(near, [50, 95]))
    print(f"| {label} | {len(near) / len(misses):.0%} | {figures} | {np.median(times_s) * 1e3:.3g} |", flush=True)


def peers(name: str, seed: int, bearings: int) -> None:
    """All get true clocks. The peers also get each node's window around the direct sound, and only nodes that hear."""
    with simulated(name, seed, start_spread_s=0.0, clock_error_ppm=0.0, clock_wander_ppm=0.0) as night:
        array, speed_m_s = night.array, speed_of_sound(night.array.air)
        read = [soundfile.read(night.recording / f"{node.name}.wav", dtype="float32") for node in array.nodes]
        sounds, rate_hz = [samples for samples, _ in read], read[0][1]
        whole = sim.score(noctule.locate(night.recording, array).calls, night.truth)
    cases: dict[str, list] = {solver: [] for solver in ("position_in", "opensoundscape", "bearing_in", "music")}
    for true in night.truth.calls:
        half = fast_length(round((true.duration_s / 2 + 0.001) * rate_hz))
        first, middles = round(true.time_s * rate_hz) - half, np.rint(true.arrival_s * rate_hz).astype(int)
        heard, best = np.flatnonzero(true.snr_db >= HEARD_DB), int(true.snr_db.argmax())
        direct = [sound[middle - half : middle + half] for sound, middle in zip(sounds, middles, strict=True)]
        toward = true.position_m - array.nodes[best].world_microphones_m.mean(axis=0)

        def moved_mm(call: noctule.Call, animal: int = true.animal, start_s: float = first / rate_hz) -> float:
            return 1e3 * np.linalg.norm(call.position_m - night.truth.position_m(animal, start_s + call.time_s))

        def turned_deg(direction: np.ndarray, toward: np.ndarray = toward) -> float:
            return np.degrees(np.linalg.norm(direction - toward / np.linalg.norm(toward)))

        windows = {n.name: sound[first : middles.max() + half] for n, sound in zip(array.nodes, sounds, strict=True)}
        cases["position_in"].append(((windows, rate_hz, array), moved_mm))
        microphones_m = np.vstack([array.nodes[k].world_microphones_m for k in heard])
        given = np.hstack([direct[k][:, :5] for k in heard]), np.repeat(middles[heard], 5) / rate_hz, microphones_m
        cases["opensoundscape"].append(
            ((*given, rate_hz, speed_m_s), lambda at, m=true.position_m: 1e3 * np.linalg.norm(at - m))
        )
        cases["bearing_in"].append(
            ((direct[best], rate_hz, array, array.nodes[best].name), lambda b, f=turned_deg: f(b.direction))
        )
        cases["music"].append(((direct[best][:, :5], array.nodes[best], rate_hz, speed_m_s), turned_deg))
    print(f"| `{name}` | Found | Median | 95 % | CPU ms |")
    print(f"| `noctule locate`, mm | {whole.recall:.0%} | {whole.median_mm:.3g} | {whole.p95_mm:.3g} | |")
    compare("`noctule.position_in`, mm", noctule.position_in, cases["position_in"], 100)
    compare("OpenSoundscape, mm", opensoundscape_position, cases["opensoundscape"], 100)
    if bearings:
        compare("`noctule.bearing_in`, degrees", noctule.bearing_in, cases["bearing_in"][:bearings], 5)
        compare("pyroomacoustics, degrees", music_bearing, cases["music"][:bearings], 5)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["field", "scenes", "errors", "peers"])
    parser.add_argument("--seed", type=int, default=20, help="the first of three")
    arguments = parser.parse_args()
    seeds = range(arguments.seed, arguments.seed + 3)
    threadpool_limits(1)
    if arguments.part == "peers":
        peers("cage", arguments.seed, bearings=20)
        peers("pipistrelle", arguments.seed, bearings=0)
    else:
        print("| | Calls | False | Placed | Median mm | 95 % mm | Inside 95 % | Velocity m/s | Level dB |")
        for scene, within_m in FIELD.items() if arguments.part == "field" else ():
            row(f"`{scene}`", scene, seeds, within_m)
        for scene in SCENES.split() * (arguments.part == "scenes"):
            row(f"`{scene}`", scene, seeds)
        for label, changes in ERRORS.items() if arguments.part == "errors" else ():
            row(label, "cage", seeds, 1.0, **changes)
