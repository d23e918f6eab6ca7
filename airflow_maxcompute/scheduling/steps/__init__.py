"""A flow's steps on Airflow: checking what is bound to them, and running an operator inside a task."""
