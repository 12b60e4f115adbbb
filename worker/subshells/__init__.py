"""Requests that run beside a cell."""
