"""Where the service is found by default. The commands read this, so it imports nothing."""

DEFAULT_HOST = "127.0.0.1"
DEFAULT_PORT = 8750
