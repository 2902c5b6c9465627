"""Replay of a file through the `Monitor`."""
