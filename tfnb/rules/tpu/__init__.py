"""Faults that only a TPU has."""
