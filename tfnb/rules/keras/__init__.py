"""Faults in Keras code."""
