"""Faults of a device: its memory, its libraries and its configuration."""
