"""Writes saved values to files, and loads them."""
