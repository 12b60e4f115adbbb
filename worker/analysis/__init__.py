"""What a cell may read and do, as its syntax shows before it runs."""
