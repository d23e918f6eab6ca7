"""What a statement's text tells without running it: the tables, partitions and rows that it touches."""
