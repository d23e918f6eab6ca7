"""Reading and writing without a job, for the table tunnel and the server's listings."""
