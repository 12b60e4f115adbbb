"""Finds out what each execution reads and writes."""
