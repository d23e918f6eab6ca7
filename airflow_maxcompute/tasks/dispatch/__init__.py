"""What a scheduler decides from the ledgers of all graphs: which ticks wait, go on, or are run again."""
