"""Conversions of arguments, and the errors for bad ones."""

import pickle
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import trimtab

A, B = np.array([[1.0, 2.0], [0.0, 1.0]]), np.array([[0.0], [1.0]])


def copy_unaligned(array: np.ndarray) -> np.ndarray:
    return np.frombuffer(b"\0" + array.tobytes(), offset=1).reshape(array.shape)


LAYOUTS: dict[str, Callable[[np.ndarray], Any]] = {
    "list": lambda array: array.tolist(),
    "integer list": lambda array: array.astype(int).tolist(),
    "tuple": tuple,
    "list of NumPy objects": lambda array: list(array.astype(np.float32)),
    "Fortran order": np.asfortranarray,
    "strided": lambda array: np.repeat(array, 2, axis=0)[::2],
    "negative strides": lambda array: array[::-1].copy()[::-1],
    "big-endian": lambda array: array.astype(">f8"),
    "unaligned": copy_unaligned,
    "float16": lambda array: array.astype(np.float16),
    "long double": lambda array: array.astype(np.longdouble),
    "uint8": lambda array: array.astype(np.uint8),
    "fractions": np.frompyfunc(Fraction, 1, 1),
    "masked": np.ma.array,
    "matrix": lambda array: array.reshape(len(array), -1).view(np.matrix),
    "data frame": lambda array: pd.DataFrame(array).astype("Int64").rename(columns={0: "B"}),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layout_and_dtype_do_not_change_results(layout: str) -> None:
    convert, x = LAYOUTS[layout], np.array([1.0, 3.0])
    assert_array_equal(trimtab.dlqr(convert(A), convert(B), 1, 1)[0], trimtab.dlqr(A, B, 1, 1)[0])
    actual = trimtab.Mpc(convert(A), convert(B), 1, 1, horizon=np.int32(5), x_ref=convert(x))
    expected = trimtab.Mpc(A, B, 1, 1, horizon=5, x_ref=x)
    assert_array_equal(actual.step(convert(2 * x)).u, expected.step(2 * x).u)


def test_masked_and_missing_entries_are_not_numbers() -> None:
    for x in np.ma.array([1.0, 2.0], mask=[0, 1]), [1, None], pd.Series([1, None], dtype="Int64"):
        assert trimtab.Adaptive([1, 1], 1).step(x).status == "bad-state"


def test_infinite_and_absent_bounds_are_free() -> None:
    expected = trimtab.Mpc(A, B, 1, 1, horizon=5).step([9, 9]).u
    actual = trimtab.Mpc(A, B, 1, 1, horizon=5, u_min=-np.inf, x_max=[None, np.inf]).step([9, 9]).u
    assert actual == pytest.approx(expected)


RECURSIVE: list[Any] = []
RECURSIVE.append(RECURSIVE)
BAD_VALUES = [
    "text",
    1j,
    np.ones(2) * 1j,
    [[1, 2], [3]],
    np.ones((2, 2, 2)),
    np.ones((7, 3)),
    [],
    np.ones((0, 2)),
    float("nan"),
    10**400,
    object(),
    {"key": 1},
    RECURSIVE,
]


@pytest.mark.parametrize("name", ["a", "b", "q", "r", "s"])
@pytest.mark.parametrize("function", [trimtab.dlqr, trimtab.Mpc])
def test_bad_matrix_is_named(function: Callable[..., Any], name: str) -> None:
    arguments = {"a": A, "b": B, "q": 1, "r": 1}
    arguments |= {"horizon": 3} if function is trimtab.Mpc else {}
    for value in BAD_VALUES:
        with pytest.raises((trimtab.ProblemError, TypeError), match=rf"[`.]{name}\b"):
            function(**{**arguments, name: value})


def test_bad_measurement_is_named() -> None:
    controller = trimtab.Mpc(A, B, 1, 1, horizon=3)
    for value in [*BAD_VALUES, None, 1.0, [1.0, np.inf]]:
        with pytest.raises((trimtab.ProblemError, TypeError), match="`x`"):
            controller.step(value)
    assert controller.step([1, 0]).status == "optimal"


def test_error_carries_its_key_through_a_pickle() -> None:
    with pytest.raises(ValueError, match="u_min") as caught:
        trimtab.Mpc(A, B, 1, 1, horizon=3, u_min=2, u_max=1)
    assert pickle.loads(pickle.dumps(caught.value)).key == "limits.u_min"


def test_public_names_have_docstrings() -> None:
    for name in trimtab.__all__:
        item = getattr(trimtab, name)
        members = [value for key, value in vars(item).items() if not key.startswith("_")]
        methods = [value for value in members if callable(value) or isinstance(value, property)]
        assert all(documented.__doc__ for documented in [item, *methods]), name


def test_counts_and_periods_are_named() -> None:
    controller = trimtab.Mpc(1, 1, 1, 1, horizon=3)
    calls: list[tuple[str, Any]] = [
        ("steps", lambda: trimtab.generate_signal(u_min=0, u_max=1, steps=-1)),
        ("stage", lambda: controller.set_limits(u_max=1, stage=-1)),
        ("threads", lambda: trimtab.compare(["adaptive"], instance="cassel", threads=-1)),
        ("order", lambda: trimtab.identify([1.0], [1.0], order=2.0)),  # type: ignore[arg-type]
        ("dt", lambda: trimtab.discretize(1, 1, dt="2min")),  # type: ignore[arg-type]
        (r"controllers\[0\]", lambda: trimtab.compare([trimtab.Adaptive], instance="cassel")),
    ]
    for name, call in calls:
        with pytest.raises((trimtab.ProblemError, TypeError), match=f"`{name}`"):
            call()
