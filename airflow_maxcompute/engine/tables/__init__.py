"""How rows lie in DuckDB: storage, partitions, versions, and the writer that changes them."""
