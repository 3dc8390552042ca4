"""Follows each animal from call to call, and so finds its velocity."""
