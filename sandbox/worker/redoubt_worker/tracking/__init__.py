"""Finds out what each execution reads and writes, and brings values back."""
