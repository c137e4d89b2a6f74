"""Model predictive control."""

from __future__ import annotations

import math
import numbers
import pickle
from collections.abc import Sequence
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike

from . import _trimtab
from ._controller import Controller
from ._convert import (
    Array,
    StateSpace,
    Table,
    nest_keys,
    order_by_label,
    order_tables,
    to_count,
    unpack_arguments,
)
from ._errors import ProblemError
from ._identification import Identification
from ._problem import Problem

_MPC_KEYS = """horizon move_blocks control_horizon shrinking budget soft constraints terms dead_time
    x_op u_op u0 outputs y_ref observer"""


class SmoothCost(Protocol):
    """A convex, twice differentiable part of the stage cost. `t` counts the controller's steps."""

    def value(self, t: int, x: Array, u: Array, /) -> float:
        """Returns the cost."""

    def derivatives(self, t: int, x: Array, u: Array, /) -> tuple[ArrayLike, ArrayLike]:
        """Returns the gradient and the Hessian in ``(x, u)``, the state's entries first."""


def _get_sample_time(system: Any) -> float | None:
    """The period of a discrete-time system that states one."""
    period = getattr(system, "dt", None)
    return float(period) if period is not True and isinstance(period, numbers.Real) else None


class Mpc(Controller):
    """Minimizes the cost over the next `horizon` steps, subject to a linear model and constraints.

    Call ``Mpc(a, b, q, r, horizon=...)`` or ``Mpc(system, q, r, horizon=...)``. A setter with a
    `stage` changes that stage of the horizon alone, until it is called with none.

    ``Mpc(model, horizon=...)`` takes an `Identification`. Then `step` takes the outputs, `q` weighs
    them, and they settle at `y_ref` with no offset. The other defaults are those of
    ``model.to_problem()``, which bounds the inputs to their logged range.

    Args:
        a, b, dt, affine: The model ``x' = a x + b u + affine``. With `dt`, `a` and `b` are in
            continuous time, and are sampled with a zero-order hold.
        q, r, s: The stage cost ``x'q x + u'r u + 2 x's u``, measured from the targets.
        r_rate: A weight on the move ``u[t] - u[t-1]``; `r` may then be left out.
        terminal: The weight on the last state; the Riccati solution by default.
        x_ref, u_ref: The targets; the operating point by default. `set_targets` takes a preview.
        move_blocks, control_horizon: The lengths of the blocks over which the input is constant,
            or the number of inputs to optimize.
        shrinking: Whether the horizon gets one step shorter at each step.
        budget: The largest number of iterations in a step.
        u_min, u_max, f_u, b_u, du_min, du_max: Hard constraints on inputs and moves.
        x_min, x_max, y_min, y_max: Constraints on states and outputs.
        soft: True, or a penalty for each unit of violation: makes those constraints soft.
        constraints: Dictionaries that keep ``x @ state + u @ input`` between "min" and "max", with
            the rows "x" and "u", and optionally "terminal" and "soft".
        terms: Dictionaries with "x", "u", "weight" and "width": absolute-value or Huber costs.
        smooth_cost: An object with ``value(t, x, u)`` and ``derivatives(t, x, u)``, which returns
            the gradient and Hessian of a convex cost.
        dead_time: The steps that each input takes to reach the plant.
        x_op, u_op: An operating point, at which the model is in equilibrium.
        u0: The input before the first step.
        outputs: `c` in ``y = c x``; a system's own by default.
        y_ref: Set points of the outputs, in place of `x_ref`.
        observer: The settings of a Kalman filter; `step` then takes the outputs. With
            ``{"disturbances": "inputs"}``, a constant load or model error leaves no offset. The
            other keys are "process_noise", "sensor_noise", "disturbance_noise" and "x0".
    """

    _native: _trimtab.Mpc
    # The names of an identified model's signals, and the period of a discrete-time system.
    _inputs: Sequence[str] = ()
    _outputs: Sequence[str] = ()
    _sample_time: float | None = None

    def __init__(
        self,
        a: ArrayLike | StateSpace | Identification,
        b: ArrayLike | None = None,
        q: ArrayLike | None = None,
        r: ArrayLike | None = None,
        s: ArrayLike | None = None,
        *,
        horizon: int,
        dt: float | None = None,
        affine: ArrayLike | None = None,
        r_rate: ArrayLike | None = None,
        terminal: ArrayLike | None = None,
        x_ref: ArrayLike | None = None,
        u_ref: ArrayLike | None = None,
        move_blocks: Sequence[int] | None = None,
        control_horizon: int | None = None,
        shrinking: bool | None = None,
        budget: int | None = None,
        u_min: ArrayLike | None = None,
        u_max: ArrayLike | None = None,
        f_u: ArrayLike | None = None,
        b_u: ArrayLike | None = None,
        du_min: ArrayLike | None = None,
        du_max: ArrayLike | None = None,
        x_min: ArrayLike | None = None,
        x_max: ArrayLike | None = None,
        y_min: ArrayLike | None = None,
        y_max: ArrayLike | None = None,
        soft: bool | float | None = None,
        constraints: Sequence[Table] | None = None,
        terms: Sequence[Table] | None = None,
        smooth_cost: SmoothCost | None = None,
        dead_time: ArrayLike | None = None,
        x_op: ArrayLike | None = None,
        u_op: ArrayLike | None = None,
        u0: ArrayLike | None = None,
        outputs: ArrayLike | None = None,
        y_ref: ArrayLike | None = None,
        observer: Table | None = None,
    ) -> None:
        if isinstance(a, Identification):
            if any(value is not None for value in (b, dt, affine, x_ref, x_op, u_op, outputs)):
                raise TypeError(
                    "with an identified model, pass weights by keyword, and none of `b`, `dt`, "
                    "`affine`, `x_ref`, `x_op`, `u_op` and `outputs`"
                )
            self._build(a._build_mpc_problem(nest_keys(locals(), mpc=_MPC_KEYS)), smooth_cost)
            self._inputs, self._outputs = a.inputs, a.outputs
            return
        system: Any = a
        self._sample_time = _get_sample_time(system)
        a, b, (q, r, s), dt = unpack_arguments(a, b, (q, r, s), dt)
        uses_outputs = any(value is not None for value in (y_ref, y_min, y_max, observer))
        if uses_outputs and outputs is None and hasattr(system, "C"):
            if np.any(system.D):
                raise ProblemError("`a` has a nonzero D, but outputs must be y = Cx", "a")
            outputs = system.C
        self._build(Problem(nest_keys(locals(), plant="a b dt affine", mpc=_MPC_KEYS)), smooth_cost)

    def _build(self, problem: Problem, smooth_cost: SmoothCost | None) -> None:
        self._native = _trimtab.Mpc.build(problem._document, smooth_cost)
        self._problem, self._smooth_cost = problem, smooth_cost

    @classmethod
    def from_problem(cls, problem: Problem, *, smooth_cost: SmoothCost | None = None) -> Self:
        """Builds the controller that the ``mpc`` command would simulate."""
        controller = cls.__new__(cls)
        controller._build(problem, smooth_cost)
        return controller

    def step(self, x: ArrayLike, *, plan: bool = False) -> _trimtab.MpcStep:
        """Plans from the state `x`, and returns the first input `u` with a `status`.

        With an observer, `x` is the measured outputs, and NaN marks a missing one; otherwise it
        must be finite. With `plan`, the result also has the predicted trajectory. A step that
        cannot be solved raises nothing: its `u` continues the last plan within the hard input
        constraints, and its `status` says why.
        """
        if self._outputs:
            x = order_by_label(x, self._outputs)
        return self._native.step(x, plan)

    def set_model(
        self, a: ArrayLike | StateSpace, b: ArrayLike | None = None, *, stage: int | None = None
    ) -> None:
        """Changes the model. If the controller has a `dt`, matrices are in continuous time."""
        dt = self._native.get_period()
        if type(a) is not np.ndarray:
            self._check_system(a)
            a, b, _, dt = unpack_arguments(a, b, (), dt)
        self._native.set_model(a, b, dt, to_count("stage", stage))

    def _check_system(self, system: Any) -> None:
        """Refuses a system whose period or outputs `set_model` would ignore."""
        if isinstance(system, Identification):
            raise TypeError("an identified model has states of its own; build a new Mpc from it")
        period = _get_sample_time(system)
        if period and self._sample_time and not math.isclose(period, self._sample_time):
            raise ProblemError(f"`a` has the period {period}, expected {self._sample_time}", "a")
        if hasattr(system, "C") and not hasattr(system, "__array__"):
            outputs = self._native.get_output_matrix()
            if len(outputs) and not np.array_equal(system.C, outputs):
                message = "`a` has another C than the controller; pass its A and B to keep that one"
                raise ProblemError(message, "a")

    def set_cost(
        self,
        q: ArrayLike | None = None,
        r: ArrayLike | None = None,
        s: ArrayLike | None = None,
        *,
        stage: int | None = None,
    ) -> None:
        """Changes the weights of the stage cost. One that is left out stays.

        For an identified model, `q` weighs the outputs.
        """
        q, r = order_by_label(q, self._outputs), order_by_label(r, self._inputs)
        self._native.set_weights(q, r, s, to_count("stage", stage), bool(self._outputs))

    def set_move_weight(self, r_rate: ArrayLike) -> None:
        """Changes the weight on moves, if the controller was built with one."""
        self._native.set_move_weight(order_by_label(r_rate, self._inputs))

    def set_terminal_weight(self, terminal: ArrayLike) -> None:
        """Replaces the terminal weight, which then no longer follows the model."""
        self._native.set_terminal_weight(terminal)

    def set_targets(
        self,
        x_ref: ArrayLike | None = None,
        u_ref: ArrayLike | None = None,
        *,
        y_ref: ArrayLike | None = None,
    ) -> None:
        """Changes the targets. One that is left out stays.

        Each is a vector, or a preview with a row for each stage, of which the last is held. Row 0
        is for the next call of `step`, and the rows do not advance by themselves.
        """
        u_ref, y_ref = order_by_label(u_ref, self._inputs), order_by_label(y_ref, self._outputs)
        self._native.set_targets(x_ref, u_ref, y_ref)

    def set_affine(self, affine: ArrayLike) -> None:
        """Changes the known disturbance: a vector, or a preview as in `set_targets`."""
        self._native.set_affine(affine)

    def set_limits(
        self,
        *,
        u_min: ArrayLike | None = None,
        u_max: ArrayLike | None = None,
        f_u: ArrayLike | None = None,
        b_u: ArrayLike | None = None,
        du_min: ArrayLike | None = None,
        du_max: ArrayLike | None = None,
        x_min: ArrayLike | None = None,
        x_max: ArrayLike | None = None,
        y_min: ArrayLike | None = None,
        y_max: ArrayLike | None = None,
        stage: int | None = None,
    ) -> None:
        """Changes constraints. One that is left out takes its last value that had no `stage`.

        Only moves, states and outputs that were built with a bound can have one. The bounds of a
        `stage` are on its input and on the state that it leads to.
        """
        tables = order_tables(nest_keys(locals()), self._inputs, self._outputs)
        self._native.set_limits(tables.get("limits", {}), to_count("stage", stage))

    def set_constraint(
        self, index: int, min: float = -math.inf, max: float = math.inf, *, stage: int | None = None
    ) -> None:
        """Replaces the range of item `index` of `constraints`."""
        self._native.set_constraint(to_count("index", index), min, max, to_count("stage", stage))

    def set_horizon(self, horizon: int) -> None:
        """Changes the horizon, up to the one that the controller was built with."""
        self._native.set_horizon(to_count("horizon", horizon))

    def set_applied(self, u: ArrayLike) -> None:
        """Reports the input that was applied after the last step, if it was not that step's."""
        self._native.set_applied(order_by_label(u, self._inputs))

    @property
    def horizon(self) -> int:
        """The horizon of the next step."""
        return self._native.get_horizon()

    @property
    def state_estimate(self) -> Array | None:
        """The observer's state at the last step; None if there is no observer."""
        estimate = self._native.get_estimate()
        return None if estimate is None else estimate[0]

    @property
    def disturbance_estimate(self) -> Array | None:
        """The observer's disturbances at the last step; None if there is no observer."""
        estimate = self._native.get_estimate()
        return None if estimate is None else estimate[1]

    def __getstate__(self) -> tuple[dict[str, Any], Array]:
        if self._native.has_history():
            raise pickle.PicklingError(
                "an Mpc is pickled as its problem file and previous input, which do not hold its "
                "online changes or the history of its observer, dead time or shrinking horizon; "
                "pickle it before those, or use copy.copy"
            )
        return vars(self) | {"_native": None}, self._native.get_previous_input()

    def __setstate__(self, state: tuple[dict[str, Any], Array]) -> None:
        vars(self).update(state[0])
        self._build(self._problem, self._smooth_cost)
        self.set_applied(state[1])

    def __repr__(self) -> str:
        states, inputs, outputs = self._native.get_sizes()
        sizes = f"states={states}, inputs={inputs}" + (f", outputs={outputs}" if outputs else "")
        return f"Mpc({sizes}, horizon={self.horizon})"
