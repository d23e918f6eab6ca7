"""What follows when a graph is edited, so that a renamed or moved task keeps what it owes."""
