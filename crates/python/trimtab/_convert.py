"""Converts arguments to arrays and to the tables of problem files, and results to records."""

from __future__ import annotations

import dataclasses
import html
import numbers
from collections.abc import Mapping, Sequence
from typing import Any, Protocol, TypeAlias, TypeVar, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._errors import ProblemError

Array: TypeAlias = NDArray[np.float64]
Table: TypeAlias = Mapping[str, Any]
Record = TypeVar("Record")

_COST_KEYS = {"q", "r", "s", "r_rate", "terminal", "x_ref", "u_ref"}
_VECTOR_SUFFIXES = ("_min", "_max", "_ref", "_op", "x0", "u0", "b_u", "affine")


class StateSpace(Protocol):
    """A ``StateSpace`` of python-control or SciPy."""

    @property
    def A(self) -> Any: ...
    @property
    def B(self) -> Any: ...
    @property
    def C(self) -> Any: ...
    @property
    def D(self) -> Any: ...
    @property
    def dt(self) -> Any: ...


def to_float_array(name: str, value: Any) -> Array:
    """Copies `value` to a C-contiguous array. A masked or missing entry becomes NaN."""
    if hasattr(value, "toarray"):  # A sparse matrix.
        value = value.toarray()
    try:
        if hasattr(value, "to_numpy") and hasattr(value, "isna") and value.isna().any(axis=None):
            value = value.astype(object).where(value.notna(), np.nan)
        array = np.asarray(value)
    except ValueError:
        raise ProblemError(f"`{name}` has rows of different lengths", name) from None
    if value is not None and array.dtype.kind in "biufO":
        try:
            result = array.astype(np.float64, order="C")
        except (TypeError, ValueError, OverflowError) as error:
            raise TypeError(f"`{name}` must hold real numbers: {error}") from None
        if hasattr(value, "filled"):
            result[np.ma.getmaskarray(value)] = np.nan
        return result
    actual = array.dtype if isinstance(value, list | tuple | np.ndarray) else type(value).__name__
    raise TypeError(f"`{name}` must hold real numbers, not {actual}")


@overload
def to_count(name: str, value: None) -> None: ...
@overload
def to_count(name: str, value: int) -> int: ...
def to_count(name: str, value: int | None) -> int | None:
    """Checks an integer argument that cannot be negative."""
    if value is None:
        return None
    if not isinstance(value, numbers.Integral):
        raise TypeError(f"`{name}` must be an integer, not {type(value).__name__}")
    if not 0 <= int(value) < 1 << 64:
        raise ProblemError(f"`{name}` is {value}, expected 0 to 2**64 - 1", name)
    return int(value)


def to_period(dt: Any) -> float | None:
    """Checks the argument `dt`. A ``timedelta`` becomes seconds."""
    if hasattr(dt, "total_seconds"):
        return float(dt.total_seconds())
    if dt is not None and not hasattr(dt, "__float__"):
        raise TypeError(f"`dt` must be a number or a timedelta, not {type(dt).__name__}")
    return None if dt is None else float(dt)


def order_by_label(value: Any, names: Sequence[str]) -> Any:
    """Puts a pandas Series in the order of `names`, if it has those labels."""
    if names and hasattr(value, "iloc") and value.ndim == 1 and set(names) == set(value.index):
        return value.loc[list(names)]
    return value


def order_tables(tables: Table, inputs: Sequence[str], outputs: Sequence[str]) -> dict[str, Any]:
    """Applies `order_by_label` to each key of each table."""
    return {
        name: {
            key: order_by_label(order_by_label(value, inputs), outputs)
            for key, value in table.items()
        }
        for name, table in tables.items()
    }


def unpack_system(system: Any, dt: float | None) -> tuple[Array, Array, float | None]:
    """Returns `a`, `b` and, for a continuous-time system, the period `dt` to sample it with."""
    # SciPy's continuous-time systems have `to_discrete`; python-control's have `dt == 0`.
    is_continuous = hasattr(system, "to_discrete") or system.dt == 0
    if is_continuous and dt is None:
        raise ProblemError("`dt` is required, because the system is in continuous time", "dt")
    if not is_continuous and dt is not None:
        if not (system.dt is None or system.dt is True or system.dt == dt):
            raise ProblemError(f"`dt` is {dt}, but the system's period is {system.dt}", "dt")
        dt = None
    return system.A, system.B, dt


def unpack_arguments(
    a: Any, b: Any, others: tuple[Any, ...], dt: float | None
) -> tuple[Any, Any, tuple[Any, ...], float | None]:
    """Resolves ``f(a, b, *others)`` and ``f(system, *others)`` to ``a, b, others, dt``."""
    dt = to_period(dt)
    if hasattr(a, "__array__"):  # The columns of a data frame are attributes too.
        return a, b, others, dt
    if not hasattr(a, "B"):
        if hasattr(a, "den") or hasattr(a, "poles"):
            raise TypeError(f"`a` is a {type(a).__name__}; convert it to a state-space system")
        return a, b, others, dt
    if b is not None:
        # The positional arguments are one position early, up to the first that was left empty.
        gap = next((index for index, value in enumerate(others) if value is None), None)
        if gap is None:
            raise TypeError("`b` must be left out when `a` is a state-space system")
        others = (b, *others[:gap], *others[gap + 1 :])
    a, b, dt = unpack_system(a, dt)
    return a, b, others, dt


def nest_keys(arguments: Table, **table_keys: str) -> dict[str, dict[str, Any]]:
    """Sorts keyword arguments into the tables of a problem file.

    `table_keys` lists each table's keys, separated by spaces. Keys of `cost` and `limits` are
    recognized by name; any other argument is left out.
    """
    table_names = {key: table for table, keys in table_keys.items() for key in keys.split()}
    tables: dict[str, dict[str, Any]] = {}
    for key, value in arguments.items():
        is_limit = key.endswith(("_min", "_max")) or key in ("f_u", "b_u")
        default = "cost" if key in _COST_KEYS else "limits" if is_limit else None
        table = table_names.get(key, default)
        if table is None or value is None:
            continue
        if getattr(value, "shape", ())[1:] == (1,) and key.endswith(_VECTOR_SUFFIXES):
            value = to_float_array(key, value)[:, 0]
        tables.setdefault(table, {})[key] = value
    return tables


def list_names(
    names: int | Sequence[str] | None, prefix: str, *values: ArrayLike | None
) -> list[str]:
    """Returns `names`, or numbered names: as many as the first of `values` that has a length."""
    if names is None:
        lengths = (len(value) for value in values if _has_length(value))  # type: ignore[arg-type]
        names = next(lengths, 1)
    if isinstance(names, int | np.integer):
        # Past the limit on dimensions, which the reader then reports.
        return [f"{prefix}{index + 1}" for index in range(min(names, 1 << 16))]
    return [names] if isinstance(names, str) else [str(name) for name in names]


def _has_length(value: object) -> bool:
    return hasattr(value, "__len__") and getattr(value, "ndim", 1) > 0


def build_record(record_type: type[Record], fields: Table) -> Record:
    """Builds a dataclass from those of `fields` that it has."""
    names = (field.name for field in dataclasses.fields(record_type))  # type: ignore[arg-type]
    return record_type(**{name: fields[name] for name in names if name in fields})


def embed_page(page: str) -> str:
    """Wraps a whole HTML page for a notebook, so that its styles do not reach the notebook."""
    # Without a base of its own, a link within the page would load the notebook's address.
    page = page.replace("<title>", '<base href="about:srcdoc"><title>', 1)
    style = "width: 100%; height: 50em; border: 0; resize: vertical"
    return f'<iframe sandbox style="{style}" srcdoc="{html.escape(page)}"></iframe>'
