"""What we do inside Airflow's own components when they start, store a parse, or end a run."""
