"""What the analysis finds, and its tables, exports and report."""
