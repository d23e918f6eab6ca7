"""One job, from its text to its result."""
