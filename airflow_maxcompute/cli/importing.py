"""`import`: a DataWorks export as a folder of flows."""

from __future__ import annotations

from argparse import Namespace

from airflow_maxcompute.migration.importing import import_export
from airflow_maxcompute.migration.importing.report import REPORT_FILE


def import_folder(arguments: Namespace) -> int:
    print(import_export(arguments.export, arguments.folder))
    print(f"This report is saved as {arguments.folder / REPORT_FILE}.")
    return 0
