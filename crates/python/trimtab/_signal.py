"""Test signals for recording a log."""

from __future__ import annotations

from numpy.typing import ArrayLike

from ._convert import Array, list_names, nest_keys, to_count
from ._problem import Problem, warn_notes


def generate_signal(
    problem: Problem | None = None,
    *,
    steps: int = 1000,
    hold: float = 10.0,
    amplitude: float = 0.5,
    seed: int = 1,
    u_min: ArrayLike | None = None,
    u_max: ArrayLike | None = None,
    u_ref: ArrayLike | None = None,
    du_min: ArrayLike | None = None,
    du_max: ArrayLike | None = None,
    f_u: ArrayLike | None = None,
    b_u: ArrayLike | None = None,
    inputs: int | list[str] | None = None,
) -> Array:
    """Returns a random binary signal with a row for each step, as the ``signal`` command does.

    Args:
        problem: Gives any of the keys below that are left out.
        hold: The mean number of steps between switches.
        amplitude: The fraction of each input's range to use; by default the middle half.
        u_min, u_max: The range of each input; required.
        u_ref: The centre of the signal; the middle of the range by default.
        du_min, du_max: Bounds on the change of each input in one step.
        f_u, b_u: The polytope ``f_u @ u <= b_u``.
        inputs: The number or names of the inputs, if no other argument implies it.
    """
    tables = nest_keys(locals())
    if steps is None or seed is None:
        raise TypeError("`steps` and `seed` must be integers, not None")
    if problem is None:
        names = list_names(inputs, "u", u_min, u_max, u_ref, du_min, du_max)
        problem = Problem(tables, signals={"inputs": names, "outputs": ["unused output"]})
    elif inputs is not None:
        raise TypeError("`inputs` must be left out with a `problem`, which has its own")
    elif tables:
        problem = problem.replace(**tables)
    signal, notes = problem._document.generate_signal(
        to_count("steps", steps), hold, amplitude, to_count("seed", seed)
    )
    warn_notes(notes)
    return signal
