"""The machine: its accelerator, its packages, TensorFlow's state, and the journal that outlives a kernel."""
