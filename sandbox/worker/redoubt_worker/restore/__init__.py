"""What restoring needs besides saved values and replay: open files, and names that are lost."""
