"""tfnb inside IPython: hooks, magics, and the record of the session."""
