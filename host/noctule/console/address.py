"""The service's default address. This module imports nothing, because `noctule --help` loads it."""

DEFAULT_HOST = "127.0.0.1"
DEFAULT_PORT = 8750
