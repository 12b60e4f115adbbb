"""Forks of the worker: checkpoints that can take its place, and scribes that save its values."""
