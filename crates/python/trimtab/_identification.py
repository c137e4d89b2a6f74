"""Identification of a model from a log."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _trimtab
from ._convert import Array, Table, build_record, embed_page, order_tables, to_count, to_period
from ._errors import ProblemError
from ._frames import convert_log, find_time_index, is_pandas, join_signals, list_columns
from ._problem import Problem, warn_notes
from ._progress import Progress, report_progress

_Columns: TypeAlias = str | int | Sequence[str | int]


@dataclasses.dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Identification:
    """The model ``x' = a x + b (u - u_op)``, ``y = y_op + c x + d (u - u_op)``, with its analysis.

    Each table has a row for each output, and a column for each input and then each disturbance.
    Times are in the units of `sample_time`, or else in samples. ``print`` gives the command's
    report, and a notebook shows the page with its plots.

    Attributes:
        a, b, c, d, u_op, y_op: The model. Its state includes the delay lines of dead times.
        poles: Those of `a`, without the delay lines.
        time_constants, dead_times: Of a first-order approximation of each step response.
    """

    a: Array
    b: Array
    c: Array
    d: Array
    u_op: Array
    y_op: Array
    inputs: list[str]
    disturbances: list[str]
    outputs: list[str]
    sample_time: float | None
    poles: NDArray[np.complex128]
    gains: Array
    """The steady-state gains; NaN for a channel that integrates."""
    gain_standard_errors: Array
    rates: Array
    """For a channel that integrates, the output's slope for a unit of input; NaN for any other."""
    time_constants: Array
    dead_times: Array
    simulation_fit_percent: Array
    """For each output, the fit of a free simulation, on held-out rows if there are enough."""
    validation_fit_percent: Array | None
    """The same on the logs given as `validate`."""
    excitation: list[str]
    """For each input, "enough", or why its effect is poorly determined."""
    warnings: list[str]
    report: dict[str, Any]
    """Every key of ``trimtab identify --json``."""
    text: str
    html: str
    _problem: str | None = None
    _tracking_problem: str | None = None
    _problem_error: str | None = None

    def to_control(self) -> Any:
        """Returns a discrete-time ``control.StateSpace``, in deviations from `u_op` and `y_op`."""
        import control

        # python-control reserves the dot for subsystems.
        inputs, outputs = (
            [name.replace(".", "_") for name in names]
            for names in (self.inputs + self.disturbances, self.outputs)
        )
        matrices = self.a, self.b, self.c, self.d
        return control.ss(*matrices, self.sample_time or True, inputs=inputs, outputs=outputs)

    def to_scipy(self) -> Any:
        """Returns the same as a ``scipy.signal.StateSpace``."""
        import scipy.signal

        return scipy.signal.StateSpace(self.a, self.b, self.c, self.d, dt=self.sample_time or True)

    def to_problem(self) -> Problem:
        """Returns the problem file of ``trimtab identify --write``.

        Raises:
            ProblemError: If the model is known to be wrong, or cannot be stabilized.
        """
        if self._problem is None:
            raise ProblemError(str(self._problem_error))
        return Problem(json.loads(self._problem))

    def _build_mpc_problem(self, tables: Table) -> Problem:
        """The problem for an output-feedback `Mpc`, with the keys of `tables` replaced."""
        if self._tracking_problem is None:
            raise ProblemError(str(self._problem_error))
        document = _trimtab.Document(self._tracking_problem, False)
        changes = order_tables(tables, self.inputs, self.outputs)
        return Problem._from_document(document.configure_tracking(changes))

    def __repr__(self) -> str:
        fits = ", ".join(f"{fit:.0f}%" for fit in self.simulation_fit_percent)
        return (
            f"Identification(inputs={self.inputs}, outputs={self.outputs}, "
            f"order={len(self.poles)}, fit=[{fits}], warnings={len(self.warnings)})"
        )

    def __str__(self) -> str:
        return self.text

    def _repr_html_(self) -> str:
        return embed_page(self.html)


def _list_logs(logs: Any, name: str) -> list[Any]:
    if not isinstance(logs, list | tuple):
        return [convert_log(name, logs)]
    return [convert_log(f"{name} {index + 1}", log) for index, log in enumerate(logs)]


def identify(
    u: Any,
    y: ArrayLike | None = None,
    *,
    inputs: _Columns | None = None,
    outputs: _Columns | None = None,
    disturbances: _Columns = (),
    time: str | int | Literal[False] | None = None,
    dt: float | None = None,
    lags: int | None = None,
    order: int | None = None,
    feedthrough: bool | None = None,
    decimal: Literal["point", "comma"] | None = None,
    validate: Any = (),
    progress: Progress = None,
) -> Identification:
    """Fits a state-space model, as the ``identify`` command does, and issues its warnings.

    Call ``identify(u, y)`` with a row for each sample and NaN for a gap, or
    ``identify(log, inputs=..., outputs=...)`` with a pandas DataFrame, the path of a log, or a list
    of these to fit together. A row holds a measurement and the input applied from then on.

    Args:
        inputs, outputs, disturbances: The log's columns of manipulated inputs, outputs and measured
            disturbances: a frame's labels, or a file's names or positions from 1.
        time: The time column, or False to take the rows as evenly spaced. By default it is an
            index of dates, durations or floats; or else a column of dates, or with a name such as
            "time".
        dt: The period to resample at, in seconds for dates; with no time column, the rows' period.
        lags: Returns the least-squares ARX model with this many past samples.
        order: The number of states for each output; selected from the data by default.
        feedthrough: Whether inputs may act within the same sample; by default, where the data rule
            out feedback.
        decimal: The decimal mark, for a file in which it is ambiguous.
        validate: Other logs, on which to score the model.
        progress: As in `compare`.
    """
    options = {
        "dt": to_period(dt),
        "lags": to_count("lags", lags),
        "order": to_count("order", order),
        "feedthrough": feedthrough,
    }
    has_columns = inputs is not None and outputs is not None
    if y is None and not has_columns:
        raise TypeError("identify() needs `y`, or else a log with `inputs` and `outputs`")
    log_keys = inputs, outputs, time, decimal
    has_log_keys = (
        any(key is not None for key in log_keys) or np.size(disturbances) or len(validate)
    )
    if y is not None and has_log_keys:
        raise TypeError("identify(u, y) takes only `dt`, `lags`, `order` and `feedthrough`")
    if is_pandas(u) and is_pandas(y):
        (u, inputs, outputs), y = join_signals(u, y), None
    with report_progress("identify", progress) as on_progress:
        if y is not None:
            report = _trimtab.identify_arrays(u, y, options, on_progress)
        else:
            first_log = u[0] if isinstance(u, list | tuple) and u else u
            time_column = find_time_index(first_log) if time is None else None
            if time is not None and time is not False:
                [time_column] = list_columns(time, first_log)
            columns = {
                "inputs": list_columns(inputs, first_log),
                "outputs": list_columns(outputs, first_log),
                "disturbances": list_columns(disturbances, first_log),
                "time": time_column,
                "ignores_time": time is False,
                "decimal": decimal or ("point" if is_pandas(first_log) else None),
            }
            logs = _list_logs(u, "data frame"), _list_logs(validate, "validation frame")
            report = _trimtab.identify_logs(*logs, columns, options, on_progress)
    warn_notes(report["warnings"])
    fields = {**report, **report["model"]}
    fields["poles"] = np.reshape(report["poles"], (-1, 2)) @ np.array([1, 1j])
    is_extra = {"text", "html", "_problem", "_tracking_problem", "_problem_error"}.__contains__
    fields["report"] = {key: value for key, value in report.items() if not is_extra(key)}
    return build_record(Identification, fields)
