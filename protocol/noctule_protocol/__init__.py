"""The messages between node and host."""
