"""Forks of the worker that can take its place."""
