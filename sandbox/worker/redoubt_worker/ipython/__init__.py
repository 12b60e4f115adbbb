"""What the session adds to the running of a cell by IPython."""
