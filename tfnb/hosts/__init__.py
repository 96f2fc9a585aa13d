"""The pages that tfnb runs under: how to read their cells, and take their clicks."""
