"""The daemon that runs on each node."""

__version__ = "0.1.0"  # the distribution's; the Debian package has no metadata to look it up in
