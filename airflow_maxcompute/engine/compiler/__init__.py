"""Handlers that compile sqlglot's nodes to typed DuckDB SQL, bottom up. `scope` dispatches to them."""
