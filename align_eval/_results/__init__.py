"""Result records: their type, their files, and the one way to query them. docs/results.md gives the format."""

from align_eval._results.files import read_file, read_folder, result_files
from align_eval._results.fingerprints import differ
from align_eval._results.grouping import grouped
from align_eval._results.record import PANEL, SCHEMA, Record
from align_eval._results.result_set import ResultSet
from align_eval._results.suites import SuiteScore

__all__ = [
    "PANEL",
    "SCHEMA",
    "Record",
    "ResultSet",
    "SuiteScore",
    "differ",
    "grouped",
    "read_file",
    "read_folder",
    "result_files",
]
