"""Faults of workers, strategies and clusters."""
