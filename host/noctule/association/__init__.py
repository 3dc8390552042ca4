"""Data association: which arrivals are one call, which are its echoes, and which are clutter."""
