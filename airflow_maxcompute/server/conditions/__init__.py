"""Service conditions: the latencies, quotas and connection resets that the server can add."""
