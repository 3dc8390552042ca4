"""What the user states: the air, the volume, and the nodes that stand in it."""
