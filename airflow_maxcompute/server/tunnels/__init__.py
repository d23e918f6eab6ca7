"""The routes of the instance tunnel and the table tunnel, which carry rows in bulk."""
