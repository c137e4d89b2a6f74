"""Problem files."""

import dataclasses
import json
import os
import warnings
from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from . import _trimtab
from ._convert import Array, Table, build_record
from ._progress import Progress, report_progress


def warn_notes(notes: Iterable[str]) -> None:
    """Issues the notes that the command prints, as warnings at the caller's caller."""
    for note in notes:
        warnings.warn(note, stacklevel=3)


@dataclasses.dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class MpcTrace:
    """A closed loop under MPC. ``print`` gives a table, and a notebook shows the plot."""

    u: Array
    """The input of each step."""
    x: Array
    """The state at each step, and after the last."""
    y: Array | None = None
    """The outputs of those states, if there are outputs."""
    cost: float
    """The sum of the stage costs."""
    status: list[str]
    """Each step's `MpcStep.status`."""
    violation: Array
    """The largest violation of a soft constraint in each step's plan."""
    excess: float
    """The largest violation of a state or output bound by the simulated plant."""
    iterations: NDArray[np.int64]
    """The solver's iterations at each step."""
    text: str
    """What the ``mpc`` command prints."""
    svg: str
    """The plot of each signal with its constraints and target."""

    def __repr__(self) -> str:
        return f"MpcTrace(steps={len(self.u)}, cost={self.cost:.6g})"

    def __str__(self) -> str:
        return self.text

    def _repr_svg_(self) -> str:
        return self.svg


class Problem:
    """The tables of a problem file. It is immutable, and each use validates the keys it needs.

    >>> problem = Problem(plant={"a": 1, "b": 1}, cost={"q": 1, "r": 1})
    >>> problem.replace(cost={"r": 2}).to_dict()["cost"]
    {'q': 1, 'r': 2}
    """

    def __init__(self, tables: Table | None = None, /, **more_tables: Any) -> None:
        self._document = _trimtab.Document.from_tables({**(tables or {}), **more_tables})

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> Self:
        """Reads a ``.toml`` or ``.json`` file. Later errors name the file and the line."""
        return cls._from_document(_trimtab.Document.read(path))

    @classmethod
    def _from_document(cls, document: _trimtab.Document) -> Self:
        problem = cls.__new__(cls)
        problem._document = document
        return problem

    def write(self, path: str | os.PathLike[str]) -> None:
        """Writes a ``.toml`` or ``.json`` file, which the ``trimtab`` command reads too."""
        self._document.write(path)

    def to_dict(self) -> dict[str, Any]:
        """Returns the tables, as dictionaries and lists."""
        tables: dict[str, Any] = _restore_infinities(json.loads(self._document.to_json()))
        return tables

    def replace(self, **tables: Any) -> Self:
        """Returns a copy with these keys of each table replaced. ``None`` removes a key."""
        merged = json.loads(self._document.to_json())
        for name, table in tables.items():
            is_table = isinstance(table, Mapping) and isinstance(merged.get(name), dict)
            merged[name] = {**merged[name], **table} if is_table else table
        return type(self)(merged)

    def solve_lqr(self) -> tuple[Array, Array, NDArray[np.complex128]]:
        """Does what the ``lqr`` command does. Returns `k`, `p` and the poles, as `dlqr`."""
        solution = self._document.solve_lqr()
        warn_notes(solution["notes"])
        return solution["k"], solution["p"], solution["poles"] @ np.array([1, 1j])

    def simulate_mpc(self, *, progress: Progress = None) -> MpcTrace:
        """Simulates the closed loop, as the ``mpc`` command does. `progress` is as in `compare`.

        Raises:
            ProblemError: Also if a step is infeasible.
        """
        with report_progress("simulate_mpc", progress) as on_progress:
            trace, text, svg = self._document.simulate_mpc(on_progress)
        warn_notes(trace.get("notes", []))
        return build_record(MpcTrace, {**trace, "text": text, "svg": svg})

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Problem):
            return NotImplemented
        return self.to_dict() == other.to_dict()

    def __repr__(self) -> str:
        def summarize(table: Any) -> str:
            return "{" + ", ".join(table) + "}" if isinstance(table, dict) else f"{table!r:.60}"

        tables = (f"{name}={summarize(table)}" for name, table in self.to_dict().items())
        return f"Problem({', '.join(tables)})"


def _restore_infinities(value: Any) -> Any:
    """JSON holds infinities as strings."""
    if isinstance(value, dict):
        return {key: _restore_infinities(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_restore_infinities(item) for item in value]
    return float(value) if value in ("inf", "-inf") else value
