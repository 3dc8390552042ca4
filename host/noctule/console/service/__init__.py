"""What runs behind the console: recording, analysis in a process of its own, and the review of captures."""
