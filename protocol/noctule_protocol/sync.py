"""The sync signal: two levels, with intervals between edges drawn evenly from these limits.

Every source keeps to them: a node's firmware, `noctule sync-source` and the simulator.
"""

MIN_INTERVAL_S = 2 / 300  # two frames of a 300 Hz camera, so that it sees every flash of the LED
MAX_INTERVAL_S = 20 * MIN_INTERVAL_S  # about ten edges in 0.7 s, enough to tell one stretch from all others
