"""The state of libraries and of the process: what is kept by value, and what is compared."""
