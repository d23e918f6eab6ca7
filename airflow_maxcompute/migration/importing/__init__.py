"""Turns a DataWorks workspace into a folder of flows, and reports what could not go along."""

from __future__ import annotations

from pathlib import Path

from airflow_maxcompute.migration.exports import read_export
from airflow_maxcompute.migration.importing.destination import check_destination, write_files
from airflow_maxcompute.migration.importing.folder_files import files_of
from airflow_maxcompute.migration.importing.planning import plan_of
from airflow_maxcompute.migration.importing.reconciling import reconcile
from airflow_maxcompute.migration.importing.report import REPORT_FILE, report_of


def import_export(export: Path, folder: Path) -> str:
    """Write an export's flows into a new or empty folder, and return the report, which is saved there too."""
    check_destination(folder)
    plan = plan_of(read_export(export))
    problems = reconcile(plan)
    report = report_of(plan, problems)
    write_files(folder, {**files_of(plan), REPORT_FILE: report.encode(errors="backslashreplace")})
    return report
