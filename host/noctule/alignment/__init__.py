"""Fits each stream's clock to the sync signal that all nodes record: find its edges, match them, fit a curve."""

from noctule.alignment.edges import EdgeFinder, Edges, find_edges
from noctule.alignment.matching import Match, match_edges
from noctule.alignment.offline import FittedClocks, fit_clocks, read_edges
from noctule.alignment.online import Aligner, SyncStatus
from noctule.alignment.reading import blocks_in_time_order, read_aligned

__all__ = [
    "Aligner",
    "EdgeFinder",
    "Edges",
    "FittedClocks",
    "Match",
    "SyncStatus",
    "blocks_in_time_order",
    "find_edges",
    "fit_clocks",
    "match_edges",
    "read_aligned",
    "read_edges",
]
