"""The machine: which packages are installed, and in which versions."""
