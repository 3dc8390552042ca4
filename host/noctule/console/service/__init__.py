"""The service behind the console: recording, the live analysis, and the review of captures."""
