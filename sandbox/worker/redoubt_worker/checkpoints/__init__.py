"""Forks of the worker: checkpoints that can take its place, and background savers."""
