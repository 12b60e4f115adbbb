"""What a Python value is: its kind, what it reaches, and its fingerprint."""
