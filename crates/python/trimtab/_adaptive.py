"""The adaptive controller that measures the state."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Self

from numpy.typing import ArrayLike

from . import _trimtab
from ._controller import Controller
from ._convert import Array, StateSpace, Table, nest_keys, unpack_arguments
from ._problem import Problem


class Adaptive(Controller):
    """Controls ``x' = a x + b u + w`` from its state, while `a` and `b` are unknown and may change.

    Only the cost is required. The numbers of states and inputs are those of the first argument that
    is not a single number. A pickle holds everything that the controller has learned.

    Args:
        q, r, s: The stage cost ``x'q x + u'r u + 2 x's u``, measured from the targets.
        x_ref, u_ref: The targets; zero by default.
        gain: A gain that stabilizes the plant. Give this or a model if the plant is unstable.
        gains: ``[{"t": step, "gain": k}, ...]``: gains that take over at later steps.
        a, b, dt: A nominal model, or a system as `a`. With `dt`, it is in continuous time.
        unknown: The ``(row, column)`` entries of its ``[a b]`` to learn; all by default.
        u_min, u_max, f_u, b_u: Input constraints, which always hold.
        x_min, x_max: State constraints, which hold as far as the model and the noise allow.
        horizon: The number of steps over which constraints are enforced; 20 by default.
        forecast_horizon: The most rows of the `forecast` that `step` may be given.
        prior: The `prior` of a controller that ran episodes on related plants.
        seed: The seed of the probing signal.
    """

    _native: _trimtab.Adaptive

    def __init__(
        self,
        q: ArrayLike,
        r: ArrayLike,
        s: ArrayLike | None = None,
        *,
        x_ref: ArrayLike | None = None,
        u_ref: ArrayLike | None = None,
        gain: ArrayLike | None = None,
        gains: Sequence[Table] | None = None,
        a: ArrayLike | StateSpace | None = None,
        b: ArrayLike | None = None,
        dt: float | None = None,
        unknown: Sequence[tuple[int, int]] | None = None,
        u_min: ArrayLike | None = None,
        u_max: ArrayLike | None = None,
        f_u: ArrayLike | None = None,
        b_u: ArrayLike | None = None,
        x_min: ArrayLike | None = None,
        x_max: ArrayLike | None = None,
        horizon: int | None = None,
        forecast_horizon: int | None = None,
        prior: str | None = None,
        seed: int | None = None,
    ) -> None:
        a, b, _, dt = unpack_arguments(a, b, (), dt)
        problem = Problem(nest_keys(locals(), known="gain gains a b unknown", plant="dt"))
        self._native = _trimtab.Adaptive.build(
            problem._document, horizon, forecast_horizon, seed, prior
        )

    @classmethod
    def from_problem(
        cls,
        problem: Problem,
        *,
        horizon: int | None = None,
        forecast_horizon: int | None = None,
        prior: str | None = None,
        seed: int | None = None,
    ) -> Self:
        """Builds the controller from the ``cost``, ``limits`` and ``known`` of `problem`."""
        controller = cls.__new__(cls)
        controller._native = _trimtab.Adaptive.build(
            problem._document, horizon, forecast_horizon, seed, prior
        )
        return controller

    def step(self, x: ArrayLike, *, forecast: ArrayLike | None = None) -> _trimtab.Step:
        """Learns from the state `x`, and returns the input `u` with a `status`.

        The status is "starting", "planned", "state-constraints-softened", "fallback", or
        "bad-state" if `x` is not finite. `forecast` predicts the disturbance `w`, with a row for
        each step from this one; it is trusted as far as earlier forecasts were right.
        """
        return self._native.step(x, forecast)

    def set_applied(self, u: ArrayLike) -> None:
        """Reports the input that was applied after the last step, if it was not that step's."""
        self._native.set_applied(u)

    def set_targets(self, x_ref: ArrayLike | None = None, u_ref: ArrayLike | None = None) -> None:
        """Changes the targets. One that is left out stays."""
        self._native.set_targets(x_ref, u_ref)

    def end_episode(self) -> None:
        """Declares that the next state comes from a new, related plant."""
        self._native.end_episode()

    @property
    def model(self) -> tuple[Array, Array] | None:
        """The estimate of `a` and `b`, if there is one yet."""
        return self._native.get_model()

    @property
    def uncertainty(self) -> Array:
        """The standard deviation of each entry of the estimated ``[a b]``."""
        return self._native.get_uncertainty()

    @property
    def noise(self) -> Array:
        """The estimated covariance of the noise."""
        return self._native.get_noise()

    @property
    def forecast_trust(self) -> Array | None:
        """The factor applied to each entry of a forecast: 1 if it is exact, 0 if it is useless."""
        return self._native.get_forecast_trust()

    @property
    def plan_weight(self) -> float:
        """The weight of the controller's own plan in the last input, against the given gain's."""
        return self._native.get_plan_weight()

    @property
    def changes(self) -> list[int]:
        """The steps at which the plant is estimated to have jumped."""
        return self._native.get_change_steps()

    @property
    def periods(self) -> Array:
        """The periods, in steps, of the sinusoidal disturbances that are being rejected."""
        return self._native.get_periods()

    @property
    def prior(self) -> str | None:
        """What the finished episodes taught, as JSON in the stored format of a learned prior."""
        return self._native.get_prior()

    def __repr__(self) -> str:
        states, inputs = self._native.get_sizes()
        return f"Adaptive(states={states}, inputs={inputs})"
