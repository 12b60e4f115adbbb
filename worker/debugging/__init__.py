"""Jupyter's debug protocol. It is imported only once a client uses it."""
