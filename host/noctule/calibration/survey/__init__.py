"""The poses of the nodes, from the calls that they heard."""
