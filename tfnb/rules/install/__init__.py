"""Faults of the installed packages. tfnb installs nothing: a card holds the command to copy."""
