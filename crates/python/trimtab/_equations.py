"""The Riccati and Lyapunov equations, and discretization."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _trimtab
from ._convert import Array, StateSpace, unpack_arguments
from ._errors import ProblemError


def dlqr(
    a: ArrayLike | StateSpace,
    b: ArrayLike | None = None,
    q: ArrayLike | None = None,
    r: ArrayLike | None = None,
    s: ArrayLike | None = None,
    *,
    dt: float | None = None,
) -> tuple[Array, Array, NDArray[np.complex128]]:
    """Finds the gain of ``u = -k x`` that minimizes the sum of ``x'q x + u'r u + 2 x's u``.

    As with ``control.dlqr``, call ``dlqr(a, b, q, r)`` or ``dlqr(system, q, r)``. With `dt`, the
    model is in continuous time, and is sampled with a zero-order hold; the cost is per step.

    Returns:
        The gain `k`, the Riccati solution `p`, and the closed-loop poles by decreasing modulus.

    Raises:
        RiccatiError: If there is no stabilizing solution.
    """
    if type(a) is not np.ndarray:
        a, b, (q, r, s), dt = unpack_arguments(a, b, (q, r, s), dt)
    return _trimtab.dlqr(a, b, q, r, s, dt)


def solve_dare(
    a: ArrayLike | StateSpace,
    b: ArrayLike | None = None,
    q: ArrayLike | None = None,
    r: ArrayLike | None = None,
    s: ArrayLike | None = None,
    *,
    dt: float | None = None,
) -> Array:
    """Returns only the Riccati solution `p` of `dlqr`, which saves computing the poles."""
    if type(a) is not np.ndarray:
        a, b, (q, r, s), dt = unpack_arguments(a, b, (q, r, s), dt)
    return _trimtab.solve_dare(a, b, q, r, s, dt)


def solve_lyapunov(f: ArrayLike, w: ArrayLike) -> Array:
    """Solves ``x = f x f' + w`` for a symmetric `w`: the steady covariance of ``x' = f x + noise``.

    Raises:
        RiccatiError: Unless `f` is stable.
    """
    return _trimtab.solve_lyapunov(f, w)


def compute_average_cost(
    a: ArrayLike | StateSpace,
    b: ArrayLike | None = None,
    q: ArrayLike | None = None,
    r: ArrayLike | None = None,
    s: ArrayLike | None = None,
    *,
    gain: ArrayLike,
    noise: ArrayLike,
    dt: float | None = None,
) -> float:
    """Returns the mean stage cost under ``u = -gain x`` and noise of covariance `noise`.

    Raises:
        RiccatiError: Unless `gain` stabilizes the plant.
    """
    a, b, (q, r, s), dt = unpack_arguments(a, b, (q, r, s), dt)
    return _trimtab.compute_average_cost((a, b, dt), (q, r, s), gain, noise)


def discretize(
    a: ArrayLike | StateSpace, b: ArrayLike | None = None, *, dt: float
) -> tuple[Array, Array]:
    """Samples ``dx/dt = a x + b u`` with a zero-order hold of period `dt`; returns `a` and `b`."""
    a, b, _, period = unpack_arguments(a, b, (), dt)
    if period is None:
        raise ProblemError("`a` must be in continuous time, and `dt` a number", "a")
    return _trimtab.discretize(a, b, period)
