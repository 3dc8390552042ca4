"""Self-calibration: the poses of the nodes, fitted to the calls that they recorded."""
