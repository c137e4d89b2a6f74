"""The adaptive controller that measures only outputs."""

from __future__ import annotations

import functools
import os
from collections.abc import Sequence
from typing import Any, Self, TypeAlias

from numpy.typing import ArrayLike

from . import _trimtab
from ._controller import Controller
from ._convert import Array, list_names, nest_keys, order_by_label, order_tables, to_count
from ._identification import Identification
from ._problem import Problem

_Path: TypeAlias = str | os.PathLike[str]
_Names: TypeAlias = int | Sequence[str] | None


class OutputController(Controller):
    """Controls an unknown plant from its outputs, as the ``control`` command does.

    It needs no model: it probes within the input constraints, learns, and keeps adapting. The
    numbers of inputs and outputs are those of the first argument that is not a single number. A
    pickle resumes with the learned model, as after `interrupt`.

    Args:
        q: The weight on ``y - target``.
        r, r_rate: Weights on the inputs' distance from where they will settle, and on their moves.
            At least one is required, and neither leaves an offset.
        u_min, u_max: Hard bounds on every input. They also set the size of the probes.
        f_u, b_u, du_min, du_max: Further hard constraints: ``f_u @ u <= b_u``, and on the moves.
        y_min, y_max: Bounds on the outputs, which hold as far as the model and the noise allow.
        x_ref: The targets until a step gives others.
        u_ref: The input in force at the start.
        excitation_max: The largest amplitude of each input's probes.
        u_fail_safe: The input to apply when the measurements are lost.
        u_step, min_on_samples, min_off_samples: The resolution and dwell times of each actuator.
        y_valid_min, y_valid_max: The range of each sensor; a reading outside it is ignored.
        inputs, outputs, disturbances: The number or the names of each kind of signal.
        model: An `Identification` to start from, which also gives the names.
        prior: Another controller, or a state file, to start from the model of.
        state: A state file to resume from, as `write_state` and ``control --state`` write it.
    """

    _native: _trimtab.OutputController

    def __init__(
        self,
        q: ArrayLike,
        r: ArrayLike | None = None,
        *,
        u_min: ArrayLike,
        u_max: ArrayLike,
        r_rate: ArrayLike | None = None,
        f_u: ArrayLike | None = None,
        b_u: ArrayLike | None = None,
        du_min: ArrayLike | None = None,
        du_max: ArrayLike | None = None,
        y_min: ArrayLike | None = None,
        y_max: ArrayLike | None = None,
        x_ref: ArrayLike | None = None,
        u_ref: ArrayLike | None = None,
        excitation_max: ArrayLike | None = None,
        u_fail_safe: ArrayLike | None = None,
        u_step: ArrayLike | None = None,
        min_on_samples: ArrayLike | None = None,
        min_off_samples: ArrayLike | None = None,
        y_valid_min: ArrayLike | None = None,
        y_valid_max: ArrayLike | None = None,
        inputs: _Names = None,
        outputs: _Names = None,
        disturbances: _Names = None,
        model: Identification | None = None,
        prior: Self | _Path | None = None,
        state: _Path | None = None,
    ) -> None:
        tables = nest_keys(locals(), limits="u_fail_safe u_step min_on_samples min_off_samples")
        signals = {} if model is None else model.to_problem().to_dict()["signals"]
        kinds: list[tuple[str, _Names, str, tuple[ArrayLike | None, ...]]] = [
            ("inputs", inputs, "u", (u_min, u_max, r, r_rate, u_ref, du_min, du_max)),
            ("outputs", outputs, "y", (q, x_ref, y_min, y_max)),
            ("disturbances", disturbances, "d", ([],)),
        ]
        for key, names, prefix, sized_values in kinds:
            if names is not None or key not in signals:
                signals[key] = list_names(names, prefix, *sized_values)
        tables = order_tables(tables, signals["inputs"], signals["outputs"])
        self._build(Problem(tables, signals=signals), prior, state)

    def _build(self, problem: Problem, prior: Self | _Path | None, state: _Path | None) -> None:
        source = prior._native if isinstance(prior, OutputController) else prior
        self._native = _trimtab.OutputController.build(problem._document, source, state)
        self._problem = problem
        # What a state file does not hold. It is replaced, never mutated, so copies may share it.
        self._commands: dict[Any, Any] = {}

    @classmethod
    def from_problem(
        cls, problem: Problem, *, prior: Self | _Path | None = None, state: _Path | None = None
    ) -> Self:
        """Builds the controller that the ``control`` command would run."""
        controller = cls.__new__(cls)
        controller._build(problem, prior, state)
        return controller

    def step(
        self,
        y: ArrayLike,
        r: ArrayLike | None = None,
        *,
        d: ArrayLike | None = None,
        u_baseline: ArrayLike | None = None,
        r_preview: ArrayLike | None = None,
        d_forecast: ArrayLike | None = None,
    ) -> _trimtab.Step:
        """Learns from one sample, and returns the input `u` with the command's `status`.

        Args:
            y: The outputs, with NaN for one that is missing.
            r: Their targets; the last ones by default.
            d: The measured disturbances.
            u_baseline: The input that the plant's existing controller requests.
            r_preview, d_forecast: Future targets and disturbances, with a row for each sample.
        """
        if hasattr(y, "iloc") or hasattr(r, "iloc") or d is not None or u_baseline is not None:
            inputs, outputs, disturbances = self._names
            y, r = order_by_label(y, outputs), order_by_label(r, outputs)
            d, u_baseline = order_by_label(d, disturbances), order_by_label(u_baseline, inputs)
        return self._native.step(y, r, d, u_baseline, r_preview, d_forecast)

    def set_applied(self, u: ArrayLike) -> None:
        """Reports the input that was applied after the last step, if it was not that step's."""
        self._native.set_applied(order_by_label(u, self._names[0]))

    def set_manual(self, index: int, value: float | None) -> None:
        """Holds input `index` at `value`, or with None returns it to automatic control."""
        self._native.set_manual(to_count("index", index), value)
        self._commands = self._commands | {int(index): value}

    def set_learning(self, is_learning: bool) -> None:
        """Freezes the model, or resumes learning."""
        self._native.set_learning(is_learning)
        self._commands = self._commands | {"learning": is_learning}

    def set_limits(
        self,
        *,
        u_min: ArrayLike | None = None,
        u_max: ArrayLike | None = None,
        du_min: ArrayLike | None = None,
        du_max: ArrayLike | None = None,
        y_min: ArrayLike | None = None,
        y_max: ArrayLike | None = None,
    ) -> None:
        """Changes the bounds that are given. Those of the inputs must stay within the first."""
        limits = order_tables(nest_keys(locals()), *self._names[:2]).get("limits", {})
        self._native.set_limits(limits)
        merged = Problem(limits=self._commands.get("limits", {}) | limits).to_dict()
        self._commands = self._commands | merged

    def interrupt(self) -> None:
        """Declares a gap of unknown length before the next sample. The model is kept."""
        self._native.interrupt()

    def write_state(self, path: _Path) -> None:
        """Atomically writes a state file, for `state`, `prior` and ``control --state``."""
        self._native.write_state(path)

    @functools.cached_property
    def _names(self) -> tuple[list[str], list[str], list[str]]:
        return self._native.get_names()

    @property
    def u(self) -> Array:
        """The input in force."""
        return self._native.get_input()

    @property
    def predicted_outputs(self) -> Array:
        """The outputs under the last plan, with a row for each future sample."""
        return self._native.get_predicted_outputs()

    @property
    def gains(self) -> Array:
        """The steady-state gain to each output from each input, and then each disturbance."""
        return self._native.get_gains()[0]

    @property
    def gain_standard_errors(self) -> Array:
        """The standard error of each of `gains`."""
        return self._native.get_gains()[1]

    def __getstate__(self) -> tuple[Problem, bytes, dict[Any, Any]]:
        return self._problem, self._native.encode_state(), self._commands

    def __setstate__(self, state: tuple[Problem, bytes, dict[Any, Any]]) -> None:
        self._problem, encoded, self._commands = state
        self._native = _trimtab.OutputController.resume(self._problem._document, encoded)
        for key, value in self._commands.items():
            if key == "limits":
                self._native.set_limits(value)
            elif key == "learning":
                self._native.set_learning(value)
            else:
                self._native.set_manual(key, value)

    def __repr__(self) -> str:
        inputs, outputs, disturbances = self._names
        suffix = f", disturbances={disturbances}" if disturbances else ""
        return f"OutputController(inputs={inputs}, outputs={outputs}{suffix})"
