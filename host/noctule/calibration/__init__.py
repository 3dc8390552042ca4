"""Measuring the set-up: the survey, moved nodes, motion capture and video."""
