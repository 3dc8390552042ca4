"""The sync signal has two levels, and the intervals between its edges are drawn uniformly between these limits.

All its sources use them: a node's firmware, `noctule sync-source` and the simulator.
"""

MIN_INTERVAL_S = 2 / 300  # two frames of a 300 Hz camera, so that it sees every flash of the LED
MAX_INTERVAL_S = 20 * MIN_INTERVAL_S  # gives about ten edges in 0.7 s, enough to identify any span of the signal
