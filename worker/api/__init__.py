"""What programs have besides cells: tools, values, files and processes."""
