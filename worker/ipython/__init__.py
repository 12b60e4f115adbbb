"""IPython's shell, with what ipykernel adds to it."""
