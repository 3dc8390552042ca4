"""Locates a whole tree of captures into one table, on this machine or on a cluster."""
