"""Motion capture: node poses and reference paths from Qualisys."""
