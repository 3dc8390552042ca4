"""The published BGG study, beside Acoular's CLEAN-SC, and overlapping bat calls: `python -m benchmarks.imaging`."""

import importlib.util
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path

import click
import numpy as np
from matplotlib.figure import Figure
from threadpoolctl import threadpool_limits

import noctule
from noctule import simulation
from tests.imaging import overlap, study

Solver = Callable[[np.ndarray, float, int], tuple[np.ndarray, np.ndarray]]
"""From pressure, frequency and the most sources, to positions and strengths."""

SNRS_DB = range(0, 31, 5)
COUNTS, COUNT_HZ = range(1, 9), 2000
SNAPSHOTS = 100
CLEAN_STEPS_PER_SOURCE = 2


def bgg(preset: str, pressure: np.ndarray, frequency_hz: float, most: int) -> tuple[np.ndarray, np.ndarray]:
    image = noctule.bgg(pressure, study.MICROPHONES_M, frequency_hz, study.VOLUME, study.SPEED_M_S, most, preset=preset)
    return image.positions, image.strengths


def clean_sc(step_m: float, pressure: np.ndarray, frequency_hz: float, most: int) -> tuple[np.ndarray, np.ndarray]:
    """On a grid, with the steering vector that the paper chose (Sarradj's third). Neighbouring points are summed."""
    import acoular

    (x0, y0, z0), (x1, y1, z1) = study.VOLUME
    grid = acoular.RectGrid3D(x_min=x0, x_max=x1, y_min=y0, y_max=y1, z_min=z0, z_max=z1 - step_m, increment=step_m)
    steering = acoular.SteeringVector(
        grid=grid,
        mics=acoular.MicGeom(pos_total=study.MICROPHONES_M.T),
        env=acoular.Environment(c=study.SPEED_M_S),
        steer_type="true level",
        ref=1.0,
    )
    columns = pressure.reshape(len(pressure), -1)
    spectra = acoular.PowerSpectraImport(
        csm=(columns @ columns.conj().T)[None] / columns.shape[1], frequencies=frequency_hz
    )
    cleaner = acoular.BeamformerCleansc(
        freq_data=spectra, steer=steering, r_diag=False, cached=False, damp=0.9, n_iter=CLEAN_STEPS_PER_SOURCE * most
    )
    powers = np.array(cleaner.result[0])
    lit = np.flatnonzero(powers > 1e-3 * powers.max())
    points = grid.pos.T[lit]
    near = np.linalg.norm(points[:, None] - points, axis=2) < 2 * step_m
    peaks = (near * powers[lit]).max(axis=1) == powers[lit]
    return points[peaks], 4 * np.pi * np.sqrt(near[peaks] @ powers[lit])


def trial(
    solver: Solver, seed: int, frequency_hz: float, snr_db: float = 30, count: int | None = None, snapshots: int = 1
) -> tuple[float, ...]:
    """Mean error in mm and in dB, whether the count is right, and CPU seconds. Every solver gets the same data."""
    rng = np.random.default_rng([seed, int(frequency_hz), int(snr_db), count or 0])
    true_m = study.SOURCES_M if count is None else study.scattered(count, rng)
    strengths = np.exp(2j * np.pi * rng.random((len(true_m), snapshots)) * (snapshots > 1))
    pressure = study.pressure_of(true_m, strengths, frequency_hz, snr_db, rng)
    began = time.process_time()
    positions, found = solver(pressure, frequency_hz, len(true_m) + 2)
    cpu_s = time.process_time() - began
    errors = study.Errors.of(positions, found, true_m)
    return 1e3 * errors.distances_m.mean(), errors.levels_db.mean(), len(positions) == len(true_m), cpu_s


def sweep(name: str, what: str, trials: Iterable[Iterable[tuple[float, ...]]]) -> np.ndarray:
    """(steps, 4): the means of each step's trials."""
    means = np.array([np.mean(list(step), axis=0) for step in trials])
    mm, db, right, cpu_s = means.mean(axis=0)
    print(f"{name:22} {what:22} {mm:7.1f} mm {db:6.2f} dB, count right {right:4.0%}, {cpu_s:.3f} CPU s", flush=True)
    return means


def repeat_study(solvers: dict[str, Solver], seed: int, out: Path) -> None:
    figure = Figure((13, 7), layout="constrained")
    axes = figure.subplots(2, 4)
    every, some = study.FREQUENCIES_HZ, study.FREQUENCIES_HZ[::4]
    for name, solver in solvers.items():
        run = partial(trial, solver, seed)
        run(COUNT_HZ, count=1)  # imports and compiles
        columns = [
            (every, sweep(name, "coherent, 30 dB", ([run(hz)] for hz in every))),
            (SNRS_DB, sweep(name, "coherent, 0 to 30 dB", ((run(hz, snr) for hz in some) for snr in SNRS_DB))),
            (some, sweep(name, "incoherent, 30 dB", ([run(hz, snapshots=SNAPSHOTS)] for hz in some))),
        ]
        for (steps, means), (upper, lower) in zip(columns, axes.T, strict=False):
            upper.semilogy(steps, means[:, 0], ".-")
            lower.semilogy(steps, means[:, 1], ".-")
        means = sweep(name, "1 to 8 sources", ([run(COUNT_HZ, count=count)] for count in COUNTS))
        axes[0, 3].semilogy(COUNTS, means[:, 0], ".-", label=name)
        axes[1, 3].semilogy(COUNTS, means[:, 3], ".-")
    titles = (
        "Coherent, 30 dB",
        "Coherent, mean of 7 frequencies",
        f"Incoherent, {SNAPSHOTS} snapshots",
        "Coherent, 2 kHz",
    )
    labels = ("frequency (Hz)", "signal to noise (dB)", "frequency (Hz)", "number of sources")
    for (upper, lower), title, label in zip(axes.T, titles, labels, strict=True):
        upper.set(title=title, xlabel=label, ylabel="position error (mm)")
        lower.set(xlabel=label, ylabel="level error (dB)")
    axes[1, 3].set(ylabel="CPU time (s)")
    figure.legend(loc="outside upper center", ncols=len(solvers), frameon=False)
    out.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(out, dpi=90)
    print(f"Wrote {out}")


def bats(name: str, scenes: Iterable[simulation.Scene]) -> None:
    misses, seconds, false, reported = [], [], 0, 0
    for scene in scenes:
        truth = simulation.truth_of(scene)
        excerpts, array = overlap.excerpts_of(scene, truth), scene.stated_array()
        for true in truth.calls:
            began = time.process_time()
            calls = overlap.imaged(excerpts, array, true.time_s)
            seconds.append(time.process_time() - began)
            misses.append(overlap.miss_m(calls, true))
            false += sum(min(overlap.miss_m([call], other) for other in truth.calls) > 0.1 for call in calls)
            reported += len(calls)
    mm = 1e3 * np.array(misses)
    print(
        f"{name:12} {len(mm):3} calls: median {np.median(mm):.1f} mm, {np.mean(mm < 20):.0%} within 2 cm, "
        f"{np.mean(mm < 50):.0%} within 5 cm, {false} of {reported} over 10 cm off, "
        f"{np.mean(seconds):.2f} CPU s (at most {max(seconds):.2f})",
        flush=True,
    )


@click.command()
@click.option("--only", type=click.Choice(["study", "bats"]), help="One of the two parts.")
@click.option("--seed", default=1000, show_default=True)
@click.option(
    "--grid", "step_m", default=0.02, show_default=True, help="CLEAN-SC's step in metres; the paper's is 0.01."
)
@click.option("--out", type=click.Path(path_type=Path), default="build/imaging.png", show_default=True)
def main(only: str | None, seed: int, step_m: float, out: Path) -> None:
    solvers: dict[str, Solver] = {"Noctule": partial(bgg, "default"), "Noctule, paper preset": partial(bgg, "paper")}
    if importlib.util.find_spec("acoular"):
        solvers["Acoular CLEAN-SC"] = partial(clean_sc, step_m)
    elif only != "bats":
        print("CLEAN-SC is left out: `pip install acoular` adds it.")
    with threadpool_limits(1):
        if only != "study":
            bats("overlapping", (overlap.two_bats(seed + index) for index in range(60)))
            for name in ("cage", "pipistrelle", "trio", "reverberant", "horseshoe"):
                bats(name, [replace(simulation.PRESETS[name], seed=seed)])
        if only != "bats":
            repeat_study(solvers, seed, out)


if __name__ == "__main__":
    main()
