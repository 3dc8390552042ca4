"""The daemon that runs on each node."""

__version__ = "0.2.0"  # repeats pyproject.toml, because the Debian package has no metadata to read it from
