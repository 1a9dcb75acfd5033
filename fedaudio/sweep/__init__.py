"""A whole table: what it needs, its runs in turn, and their results."""
