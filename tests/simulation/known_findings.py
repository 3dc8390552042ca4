"""A table of calls made from the simulator's truth, for the tests of what reads such tables."""

import numpy as np

from noctule.results.findings import Call, Findings, Hearing


def findings_from(truth, sd_m=0.001):
    random = np.random.default_rng(0)
    calls, latest_s = [], {}
    for number, true in enumerate(truth.calls, start=1):
        hearings = tuple(
            Hearing(
                node.name, node.name, 2, _on_axis_s(truth, node.name, true.arrival_s[index]), true.snr_db[index], 0.0002
            )
            for index, node in enumerate(truth.array.nodes)
        )
        calls.append(
            Call(
                number,
                true.time_s,
                random.normal(true.position_m, sd_m),
                sd_m**2 * np.eye(3),
                track=true.animal + 1,
                velocity_m_s=true.velocity_m_s,
                duration_s=true.duration_s,
                interval_s=true.time_s - latest_s[true.animal] if true.animal in latest_s else None,
                start_frequency_hz=true.start_frequency_hz,
                end_frequency_hz=true.end_frequency_hz,
                peak_frequency_hz=(true.start_frequency_hz * true.end_frequency_hz) ** 0.5,
                source_level_db=true.source_level_db,
                hearings=hearings,
            )
        )
        latest_s[true.animal] = true.time_s
    return Findings(calls)


def _on_axis_s(truth, node, in_file_s):
    return truth.clocks.clock(node).time_s(in_file_s * truth.clocks.crystals[node].rate_hz)
