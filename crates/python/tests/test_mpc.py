"""MPC against SciPy's least squares, the command, and freshly built controllers."""

import copy
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any

import control
import numpy as np
import pytest
import scipy.optimize
from numpy.testing import assert_allclose, assert_array_equal

import trimtab

A, B = trimtab.discretize([[0, 1], [-0.5, -0.2]], [0, 1], dt=0.3)
X0 = np.array([2.0, -0.5])
KEYS: dict[str, Any] = {"a": A, "b": B, "q": 1, "r": 0.1, "horizon": 8, "u_min": -1, "u_max": 1}


def build_mpc(**keys: Any) -> trimtab.Mpc:
    return trimtab.Mpc(**KEYS | keys)


def test_previews_and_stage_changes_match_bounded_least_squares() -> None:
    rng, horizon = np.random.default_rng(2), 8
    x_ref, affine = rng.normal(size=(horizon + 1, 2)), 0.1 * rng.normal(size=(horizon, 2))
    upper = np.ones(horizon)
    upper[2] = -0.4
    controller = build_mpc(terminal=1)
    controller.set_targets(x_ref)
    controller.set_affine(affine)
    controller.set_model(A, 2 * B, stage=3)
    controller.set_cost(r=0.9, stage=1)
    controller.set_limits(u_max=-0.4, stage=2)
    plan = controller.step(X0, plan=True).plan

    def compute_residuals(u: np.ndarray) -> np.ndarray:
        x, errors = X0, []
        for t in range(horizon):
            x = A @ x + (2 if t == 3 else 1) * B[:, 0] * u[t] + affine[t]
            errors += [*(x - x_ref[t + 1]), np.sqrt(0.9 if t == 1 else 0.1) * u[t]]
        return np.array(errors)

    offset = compute_residuals(np.zeros(horizon))
    matrix = np.column_stack([compute_residuals(u) - offset for u in np.eye(horizon)])
    expected = scipy.optimize.lsq_linear(matrix, -offset, (-1, upper), method="bvls").x
    assert_allclose(plan.u[:, 0], expected, atol=1e-8)
    assert_allclose(plan.x[1], A @ X0 + B @ plan.u[0] + affine[0])
    gradient = 2 * matrix.T @ (matrix @ expected + offset)
    assert np.abs(gradient).max() > 0.1
    assert_allclose(plan.multipliers["u"][:, 0], -gradient, atol=1e-7)


OUTPUTS = {"outputs": [1, 0], "y_ref": 0.0}
ROW = {"x": [0, 1], "min": -9}
UPDATES: list[tuple[dict[str, Any], Callable[[trimtab.Mpc], None], dict[str, Any]]] = [
    ({}, lambda mpc: mpc.set_model(0.9 * A, 2 * B), {"a": 0.9 * A, "b": 2 * B}),
    ({"dt": 0.2}, lambda mpc: mpc.set_model(-A, B), {"a": -A}),
    ({}, lambda mpc: mpc.set_cost([3, 1], s=[0.1, 0]), {"q": [3, 1], "s": [0.1, 0]}),
    ({"r_rate": 1}, lambda mpc: mpc.set_move_weight(9), {"r_rate": 9}),
    ({}, lambda mpc: mpc.set_terminal_weight(90), {"terminal": 90}),
    ({"u_ref": 0.3}, lambda mpc: mpc.set_targets([1, 0]), {"x_ref": [1, 0]}),
    ({}, lambda mpc: mpc.set_affine([0, 0.2]), {"affine": [0, 0.2]}),
    ({}, lambda mpc: mpc.set_limits(u_min=-0.1), {"u_min": -0.1}),
    ({"du_min": -5}, lambda mpc: mpc.set_limits(du_max=0.01), {"du_max": 0.01}),
    ({"x_min": -9}, lambda mpc: mpc.set_limits(x_min=[-9, -0.7]), {"x_min": [-9, -0.7]}),
    ({"terminal": 0}, lambda mpc: mpc.set_horizon(3), {"horizon": 3}),
    ({"r_rate": 1}, lambda mpc: mpc.set_applied(0.7), {"u0": 0.7}),
    (OUTPUTS, lambda mpc: mpc.set_targets(y_ref=1.5), {"y_ref": 1.5}),
    (OUTPUTS | {"y_ref": 1}, lambda mpc: mpc.set_model(A, 2 * B), {"b": 2 * B}),
    (OUTPUTS, lambda mpc: mpc.set_affine([0, 0.1]), {"affine": [0, 0.1]}),
    (OUTPUTS | {"y_min": -9}, lambda mpc: mpc.set_limits(y_min=1), {"y_min": 1}),
    (
        OUTPUTS | {"y_min": -9, "constraints": [ROW]},
        lambda mpc: mpc.set_constraint(0, min=-0.7),
        {"constraints": [ROW | {"min": -0.7}]},
    ),
]


@pytest.mark.parametrize(("keys", "update", "new_keys"), UPDATES)
def test_update_equals_a_new_controller(
    keys: dict[str, Any], update: Callable[[trimtab.Mpc], None], new_keys: dict[str, Any]
) -> None:
    controller = build_mpc(**keys)
    before = copy.copy(controller).step(X0, plan=True).plan.u
    update(controller)
    actual = controller.step(X0, plan=True).plan.u
    assert_allclose(actual, build_mpc(**keys | new_keys).step(X0, plan=True).plan.u, atol=1e-8)
    assert np.abs(actual - before[: len(actual)]).max() > 1e-4


REFUSED_UPDATES: list[tuple[Callable[[trimtab.Mpc], None], str]] = [
    (lambda mpc: mpc.set_model(np.eye(3), np.ones(3)), "`[ab]`"),
    (lambda mpc: mpc.set_model(A, B, stage=8), "stage"),
    (lambda mpc: mpc.set_cost(q=5, r=-1), "`r`"),
    (lambda mpc: mpc.set_targets([1, 1], np.nan), "u_ref"),
    (lambda mpc: mpc.set_targets(y_ref=1), "y_ref"),
    (lambda mpc: mpc.set_affine(np.ones((3, 3))), "affine"),
    (lambda mpc: mpc.set_limits(u_min=-0.1, du_max=1), "du_max"),
    (lambda mpc: mpc.set_limits(u_min=-0.1, x_max=1), "limits"),
    (lambda mpc: mpc.set_limits(u_min=-0.1, y_max=1), "y_max"),
    (lambda mpc: mpc.set_limits(u_min=2), "u_min"),
    (lambda mpc: mpc.set_constraint(0, 0, 1), "index"),
    (lambda mpc: mpc.set_horizon(9), "horizon"),
]


@pytest.mark.parametrize(("update", "name"), REFUSED_UPDATES)
def test_refused_update_changes_nothing(update: Callable[[trimtab.Mpc], None], name: str) -> None:
    controller = build_mpc()
    with pytest.raises(trimtab.ProblemError, match=name):
        update(controller)
    assert_array_equal(
        controller.step(X0, plan=True).plan.u, build_mpc().step(X0, plan=True).plan.u
    )


def test_loop_matches_the_command(run_command: Callable[..., Any], tmp_path: Path) -> None:
    problem = trimtab.Problem(
        plant={"a": A, "b": B, "x0": X0},
        cost={"q": 1, "r": 0.1, "r_rate": 0.3},
        limits={"u_min": -1, "u_max": np.inf, "du_max": 0.4, "y_min": 0.4},
        mpc={"horizon": 12, "steps": 30, "move_blocks": [1, 1, 2], "soft": True}
        | {"outputs": [1, 0], "y_ref": 0.5, "observer": {"disturbances": "inputs"}},
    )
    problem.write(tmp_path / "problem.toml")
    expected = run_command("mpc", tmp_path / "problem.toml")
    controller = trimtab.Mpc.from_problem(problem)
    steps = [controller.step(y) for y in expected["y"][:-1]]
    assert_allclose([step.u for step in steps], expected["u"], atol=1e-8)
    assert [step.status for step in steps] == expected["status"]
    trace = problem.simulate_mpc()
    assert_array_equal(trace.x, expected["x"])
    assert trace.cost == expected["cost"] and trace._repr_svg_().startswith("<svg")


def test_observer_removes_the_offset_of_a_wrong_model() -> None:
    model = control.ss(control.tf(2, [4, 4, 1]))
    observer = {"disturbances": "inputs"}
    controller = trimtab.Mpc(model, 1, 0.1, dt=0.5, horizon=10, y_ref=3, observer=observer)
    plant, x = (1.3 * model).sample(0.5), np.zeros(2)
    for t in range(300):
        u = controller.step(np.nan if t == 20 else plant.C @ x).u
        x = plant.dynamics(t, x, u + 0.2)
    assert_allclose(plant.C @ x, 3, atol=1e-6)
    assert_allclose(model.dcgain() * (u + controller.disturbance_estimate), 3, atol=1e-5)


def test_infeasible_step_returns_a_safe_input() -> None:
    step = build_mpc(x_max=0.1).step(X0, plan=True)
    assert (step.status, step.plan) == ("infeasible", None) and abs(step.u[0]) <= 1
    step = build_mpc(x_max=0.1, soft=True).step(X0)
    assert step.status == "softened" and step.violation > 1


class QuadraticCost:
    is_failing = False

    def value(self, t: int, x: np.ndarray, u: np.ndarray) -> float:
        return 2 * x @ x

    def derivatives(self, t: int, x: np.ndarray, u: np.ndarray) -> tuple[Any, Any]:
        if self.is_failing:
            raise ZeroDivisionError
        return [*(4 * x), 0], [4, 4, 0]


def test_smooth_cost_adds_to_the_weights_and_passes_on_exceptions() -> None:
    cost = QuadraticCost()
    controller = build_mpc(terminal=1, smooth_cost=cost)
    expected = build_mpc(terminal=1, q=3).step(0.1 * X0).u
    assert_allclose(controller.step(0.1 * X0).u, expected, atol=1e-7)
    cost.is_failing = True
    with pytest.raises(ZeroDivisionError):
        controller.step(X0)
    cost.is_failing = False
    assert_allclose(controller.step(0.1 * X0).u, expected, atol=1e-7)


def test_pickle_continues_exactly_or_is_refused() -> None:
    controller = build_mpc(r_rate=2)
    step = controller.step(X0, plan=True)
    assert_array_equal(pickle.loads(pickle.dumps(step)).plan.x, step.plan.x)
    assert_allclose(pickle.loads(pickle.dumps(controller)).step(X0).u, controller.step(X0).u)
    controller.set_targets([1, 0])
    delayed = build_mpc(dead_time=2)
    delayed.step(X0)
    for refused in controller, delayed:
        with pytest.raises(pickle.PicklingError):
            pickle.dumps(refused)
        assert_array_equal(copy.deepcopy(refused).step(X0).u, refused.step(X0).u)


def test_set_model_refuses_another_period_or_output_matrix() -> None:
    controller = trimtab.Mpc(control.ss(0.9, 1, 1, 0, 0.1), 1, 1, horizon=5, y_ref=1)
    controller.set_model(control.ss(0.8, 1, 1, 0, 0.1))
    with pytest.raises(trimtab.ProblemError, match="period 0.5"):
        controller.set_model(control.ss(0.8, 1, 1, 0, 0.5))
    with pytest.raises(trimtab.ProblemError, match="another C"):
        controller.set_model(control.ss(0.8, 1, 2, 0, 0.1))
