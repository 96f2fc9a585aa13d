"""Code as text: cells, data flow, edits and the re-run plan. No kernel, no TensorFlow."""
