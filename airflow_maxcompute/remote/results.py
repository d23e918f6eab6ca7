"""A successful instance's rows, from wherever the service keeps them.

A project may open only 200 download sessions in five minutes, for all its users. So the rows come from
`?result` whenever that is sure to give the same values and types as the tunnel, and all of the rows.
"""

from __future__ import annotations

from collections.abc import Sequence

from airflow_maxcompute.backend import DEFAULT_TIMEZONE, Column, Outcome, Result, UnreachableError
from airflow_maxcompute.errors import DatabaseError, Error
from airflow_maxcompute.remote import failures
from airflow_maxcompute.remote.download import download
from airflow_maxcompute.remote.expectations import Expectation
from airflow_maxcompute.remote.fallback_queries import explained_types, is_below_row_limit
from airflow_maxcompute.remote.outputs import read_output
from airflow_maxcompute.remote.project import Project
from airflow_maxcompute.sql.printouts import read_printout
from airflow_maxcompute.wire.result_csv import (
    Csv,
    evident_type,
    exact_rows,
    likely_type,
    read_cell,
    read_csv,
)


def read_result(project: Project, instance_id: str, expectation: Expectation) -> Result | None:
    if expectation.changes_project:
        project.forget_properties()
    output = read_output(project, instance_id)
    if output.status not in ("", Outcome.SUCCESS):
        raise failures.of_instance(output.text or f"instance {instance_id} has not succeeded")
    # A query may print a drawn table in place of CSV, or nothing where the project shows no previews.
    if output.is_rows or expectation.query:
        result = _rows(project, instance_id, expectation, read_csv(output.text) if output.is_rows else None)
        if result is None and output.text.strip():
            raise DatabaseError(f"the instance tunnel does not serve the rows of instance {instance_id}")
        return result
    if not (expectation.layout or output.text.strip()):
        return None
    # A script cannot hold DESC or SHOW, so its text may be a query's drawn table.
    may_be_rows = expectation.is_script and not expectation.layout
    if may_be_rows and (result := download(project, instance_id, expectation, patient=True)):
        return result
    return read_printout(expectation.layout, output.text, expectation.timezone or project.timezone)


def _rows(project: Project, instance_id: str, expectation: Expectation, csv: Csv | None) -> Result | None:
    if csv and (result := _check_answers(expectation, csv) or _with_known_types(project, expectation, csv)):
        return result
    if csv and expectation.query:
        try:
            return download(project, instance_id, expectation, patient=False)
        except Error as refusal:
            if result := _with_explained_types(project, expectation, csv):
                return result
            if not isinstance(refusal, UnreachableError):
                raise
    return download(project, instance_id, expectation, patient=True)


def _check_answers(expectation: Expectation, csv: Csv) -> Result | None:
    """Return the row of a WHEN check straight from the CSV, with guessed types, or None for another job.

    Only Booleans need an exact type, since any other value is an error. So a check is not worth a download
    session.
    """
    if not expectation.is_check or len(csv.rows) != 1:
        return None
    types = [likely_type(cell) for cell in csv.rows[0]]
    row = tuple(map(read_cell, csv.rows[0], types))
    return Result(list(map(Column, csv.names, types)), [row], expectation.timezone or DEFAULT_TIMEZONE)


def _with_known_types(project: Project, expectation: Expectation, csv: Csv) -> Result | None:
    """Return the rows if the query's text and the CSV together prove their types, and that none is cut."""
    stated, is_one_row = expectation.select_list
    if len(stated) != len(csv.names):
        stated = [None] * len(csv.names)
    types = [of or evident_type([row[index] for row in csv.rows]) for index, of in enumerate(stated)]
    if all(types) and (is_one_row or len(csv.rows) < (project.row_limit or 1)):
        return _typed(project, expectation, csv, [of for of in types if of])
    return None


def _with_explained_types(project: Project, expectation: Expectation, csv: Csv) -> Result | None:
    """Return the CSV's rows, if they are whole, with types from EXPLAIN OUTPUT, which is a second job."""
    if expectation.query and (
        expectation.select_list.is_one_row or is_below_row_limit(project, len(csv.rows))
    ):
        return _typed(project, expectation, csv, explained_types(project, expectation.query) or ())
    return None


def _typed(project: Project, expectation: Expectation, csv: Csv, types: Sequence[str]) -> Result | None:
    if len(types) != len(csv.names) or (rows := exact_rows(csv, types)) is None:
        return None
    return Result(list(map(Column, csv.names, types)), rows, expectation.timezone or project.timezone)
