"""The worker as a process: signals, forks, descriptors and imports."""
