"""Runs the command line as `python -m airflow_maxcompute`."""

from airflow_maxcompute.cli.main import main

raise SystemExit(main())
