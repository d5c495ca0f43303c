"""Result records: their type, their files, and which of them are comparable. docs/results.md gives the format."""

from align_eval._records.comparable import Footing, differences, footing
from align_eval._records.files import read_file, read_folder, result_files
from align_eval._records.record import KEY_FIELDS, SCHEMA, Record, between_models, checked, key

__all__ = [
    "KEY_FIELDS",
    "SCHEMA",
    "Footing",
    "Record",
    "between_models",
    "checked",
    "differences",
    "footing",
    "key",
    "read_file",
    "read_folder",
    "result_files",
]
