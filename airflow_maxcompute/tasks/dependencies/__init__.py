"""Which tick of which task waits for which, across graphs. These rules read no stored state."""
