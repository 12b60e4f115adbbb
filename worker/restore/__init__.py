"""Carries out the kernel's plan for bringing values back."""
