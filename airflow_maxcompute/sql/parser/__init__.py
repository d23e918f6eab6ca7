"""The adapters to sqlglot, which turn our tokens into trees by MaxCompute's grammar."""
