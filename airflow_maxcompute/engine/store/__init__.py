"""The DuckDB database: opening it, transactions, the catalog and the record of instances."""
