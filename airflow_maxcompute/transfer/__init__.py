"""CSV and Parquet files, in and out of a table through the tunnel of any backend."""
