"""The one place where users' data becomes clean float64 segments, and back.

pandas saves and restores the warning filters inside, so what calls it does so under
``kept_filters``.
"""

from .controls import read_future_controls, split_columns
from .frames import Layout, frame_after, labels_of, take_rows
from .mistakes import check_plausible, check_starts_after_impact, require_length
from .reading import read_record, read_target
from .record import Record
from .samples import as_row
from .values import read_table, to_float

__all__ = [
    "Layout",
    "Record",
    "as_row",
    "check_plausible",
    "check_starts_after_impact",
    "frame_after",
    "labels_of",
    "read_future_controls",
    "read_record",
    "read_table",
    "read_target",
    "require_length",
    "split_columns",
    "take_rows",
    "to_float",
]
