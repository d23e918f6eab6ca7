"""Every use of Airflow's database, and the `Scheduler` that answers task statements from it."""
