"""MaxCompute's rules for values, where DuckDB's differ: casts, comparisons, decimals and zones."""
