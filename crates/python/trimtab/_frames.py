"""Presents pandas objects as logs, so that their times and gaps are treated as a file's are."""

import os
import sys
from typing import Any

import numpy as np

from ._errors import ProblemError


def is_pandas(value: object) -> bool:
    """Whether `value` is a DataFrame or a Series. pandas is never imported."""
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(value, pandas.DataFrame | pandas.Series)


def join_signals(u: Any, y: Any) -> tuple[Any, list[str], list[str]]:
    """Returns one frame of the inputs and outputs, with the names of each."""
    if not u.index.equals(y.index):
        raise ProblemError("`u` and `y` have different indexes; align them, or pass arrays", "y")
    pandas, frames = sys.modules["pandas"], []
    for prefix, signals in ("u", u), ("y", y):
        frame = pandas.DataFrame(signals)
        names = [
            name if isinstance(name, str) else f"{prefix}{index + 1}"
            for index, name in enumerate(frame.columns)
        ]
        frames.append(frame.set_axis(names, axis=1))
    return pandas.concat(frames, axis=1), list(frames[0].columns), list(frames[1].columns)


def format_label(label: object) -> str:
    """A column's name in the log. The reader would take a number for data, or for a position."""
    try:
        float(str(label))
    except ValueError:
        return str(label)
    return f"column {label}"


def list_columns(columns: Any, log: Any) -> list[str]:
    """The names for the reader of one label of `log`, or of several."""
    labels = columns if np.iterable(columns) and not isinstance(columns, str) else [columns]
    return [format_label(label) if is_pandas(log) else str(label) for label in labels]


def convert_log(name: str, log: Any) -> "str | os.PathLike[str] | tuple[str, bytes]":
    """Returns a path as it is, and a data frame as its `name` and CSV text."""
    if isinstance(log, str | os.PathLike):
        return log
    if not is_pandas(log) or log.ndim != 2:
        raise TypeError(f"a log must be a path or a pandas DataFrame, not {type(log).__name__}")
    if log.empty:
        raise ProblemError(f"the {name} has shape {log.shape}, and so no samples")
    if log.index.nlevels > 1:
        log = log.reset_index(allow_duplicates=True)
    index = log.index
    if hasattr(index, "to_timestamp"):
        index = index.to_timestamp()
    frame = log.reset_index(drop=True).set_axis(list(map(format_label, log.columns)), axis=1)
    # An unnamed index of integers only numbers the rows. One of text may hold dates.
    if index.name is not None or index.dtype.kind not in "iu":
        label = find_time_index(log) or format_label("index" if index.name is None else index.name)
        if label not in frame.columns:
            frame[label] = index
    for position, dtype in enumerate(frame.dtypes):
        if dtype.kind == "m":
            frame.isetitem(position, frame.iloc[:, position].dt.total_seconds())
        elif dtype.kind == "b":
            frame.isetitem(position, frame.iloc[:, position].astype("Float64"))
    return name, frame.to_csv(index=False, na_rep="NaN").encode()


def find_time_index(log: Any) -> str | None:
    """The column that `convert_log` makes of an index of dates, durations or floats."""
    if not is_pandas(log) or log.index.dtype.kind not in "mMf":
        return None
    return "time" if log.index.name is None else format_label(log.index.name)
