"""Results and sound in the formats of other programs."""
