"""Tasks as Airflow objects: the loader, their DAGs, the task operator and notifications."""
