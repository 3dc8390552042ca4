"""Calls as Raven selection tables and Audacity labels, for the aligned WAV file."""

from collections.abc import Sequence
from pathlib import Path

from noctule.cage.array import Array
from noctule.files import replacing
from noctule.results.export.aligned_wav import microphones_of
from noctule.results.findings import Call, Hearing
from noctule.results.tables import write_csv

UNKNOWN_DURATION_S = 0.005
BAND_MARGIN = 0.05  # relative margin around the measured frequencies, so that a constant tone's box has some height
RAVEN_COLUMNS = (
    *("Selection", "View", "Channel", "Begin Time (s)", "End Time (s)", "Low Freq (Hz)", "High Freq (Hz)"),
    *("Annotation", "Call", "Track", "Emission Time (s)", "X (m)", "Y (m)", "Z (m)", "Source Level (dB)"),
)


def clearest(call: Call) -> Hearing | None:
    return max(call.hearings, key=lambda hearing: hearing.snr_db, default=None)


def arrival_span_s(call: Call) -> tuple[float, float]:
    """The start and end of the call at the microphone that heard it best."""
    hearing = clearest(call)
    middle_s, half_s = hearing.arrival_s if hearing else call.time_s, (call.duration_s or UNKNOWN_DURATION_S) / 2
    return middle_s - half_s, middle_s + half_s


def one_line(text: str) -> str:
    return " ".join(text.replace("\0", " ").split())


def write_raven(path: Path, calls: Sequence[Call], array: Array | None, label: str, start_s: float) -> None:
    microphones = microphones_of(array) if array else []
    channels = {(node.name, channel): number for number, (node, channel) in enumerate(microphones, start=1)}
    rows = []
    for number, call in enumerate(calls, start=1):
        hearing = clearest(call)
        channel = channels.get((hearing.node, hearing.channel), 1) if hearing else 1
        known_hz = [hz for hz in (call.start_frequency_hz, call.peak_frequency_hz, call.end_frequency_hz) if hz]
        band_hz = min(known_hz, default=0) * (1 - BAND_MARGIN), max(known_hz, default=1e5) * (1 + BAND_MARGIN)
        box = *_in_file_s(call, start_s), *(f"{hz:.1f}" for hz in band_hz)
        about = call.call_id, call.track, call.time_s, *call.position_m, call.source_level_db
        rows.append([number, "Spectrogram 1", channel, *box, one_line(label) or _name(call), *about])
    write_csv(path, RAVEN_COLUMNS, rows, delimiter="\t")


def write_audacity(path: Path, calls: Sequence[Call], label: str, start_s: float) -> None:
    # The user's text comes after ours, so a spreadsheet never takes it for a formula.
    lines = ("\t".join([*_in_file_s(call, start_s), one_line(f"{_name(call)} {label}")]) + "\n" for call in calls)
    with replacing(path) as draft:
        draft.write_text("".join(lines), encoding="utf-8")


def _in_file_s(call: Call, start_s: float) -> list[str]:
    return [f"{max(time_s - start_s, 0.0):.6f}" for time_s in arrival_span_s(call)]


def _name(call: Call) -> str:
    return f"call {call.call_id}" + ("" if call.track is None else f" track {call.track}")
