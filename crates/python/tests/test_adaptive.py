"""Both adaptive controllers, in closed loop."""

import copy
import json
import os
import pickle
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import trimtab

A, B = np.array([[1.02, 0.2], [0.0, 0.9]]), np.array([[0.0], [1.0]])
GAIN = trimtab.dlqr(A, B, 1, 5)[0]
ROOM: dict[str, Any] = {"q": 1, "r_rate": 0.002, "u_min": 0, "u_max": 100}


def simulate_state_feedback(controller: trimtab.Adaptive, steps: int) -> np.ndarray:
    x, inputs = np.zeros(2), []
    for noise in np.random.default_rng(1).normal(0, 0.1, (steps, 2)):
        inputs.append(controller.step(x).u)
        x = A @ x + B @ inputs[-1] + noise
    return np.array(inputs)


def simulate_room(controller: trimtab.OutputController, steps: int, **keys: Any) -> np.ndarray:
    """Returns a row of the measured temperature and the heater's input for each step."""
    temperature, rows = 15.0, []
    for noise in np.random.default_rng(1).normal(0, 0.02, steps):
        u = controller.step(temperature + noise, 21, **keys).u[0]
        rows.append((temperature + noise, u))
        temperature += 0.1 * (15 + 0.15 * u - temperature)
    return np.array(rows)


def test_adaptive_learns_the_model_within_its_constraints() -> None:
    controller = trimtab.Adaptive(1, 0.1, gain=GAIN, u_min=-0.8, u_max=0.8)
    assert repr(controller) == "Adaptive(states=2, inputs=1)"
    assert np.abs(simulate_state_feedback(controller, 1500)).max() <= 0.8
    error = np.abs(np.hstack(controller.model) - np.hstack([A, B]))
    assert (error < 5 * controller.uncertainty).all() and error.max() < 0.3
    assert_allclose(controller.noise, 0.01 * np.eye(2), atol=0.005)


def test_adaptive_repeats_its_run_in_a_comparison() -> None:
    class Wrapper:
        def __init__(self, config: trimtab.ControllerConfig) -> None:
            self.controller = trimtab.Adaptive(config.q, config.r, gain=GAIN, seed=config.seed)

        def act(self, x: np.ndarray) -> np.ndarray:
            return self.controller.step(x).u

    keys = {"a": A, "b": B, "q": 1, "r": 1, "noise": 1, "gain": GAIN, "steps": 100, "runs": 3}
    expected, actual = trimtab.compare(["adaptive", Wrapper], **keys)
    assert_allclose(actual.regrets, expected.regrets)


@pytest.mark.parametrize(
    ("keys", "sizes"),
    [
        ({}, (1, 1)),
        ({"q": np.eye(3), "u_max": [1, 2]}, (3, 2)),
        ({"gain": np.zeros((2, 3))}, (3, 2)),
        ({"gain": [0, 0, 0]}, (3, 1)),
        ({"a": np.eye(2), "b": np.ones((2, 3))}, (2, 3)),
    ],
)
def test_adaptive_infers_its_sizes(keys: dict[str, Any], sizes: tuple[int, int]) -> None:
    controller = trimtab.Adaptive(**{"q": 1, "r": 1} | keys)
    assert controller.step(np.ones(sizes[0])).u.shape == (sizes[1],)


def test_adaptive_tracks_new_targets_and_passes_on_its_prior() -> None:
    controller = trimtab.Adaptive(1, 1e-4, a=0.5, b=1)
    controller.set_targets(2)
    x = 0.0
    for noise in np.random.default_rng(1).normal(0, 0.001, 100):
        x = 0.5 * x + controller.step(x).u[0] + noise
    assert x == pytest.approx(2, abs=0.05)
    controller.end_episode()
    assert json.loads(controller.prior)["version"] >= 1
    informed, uninformed = trimtab.Adaptive(1, 1, prior=controller.prior), trimtab.Adaptive(1, 1)
    assert (informed.step(1).status, uninformed.step(1).status) == ("planned", "starting")


def test_adaptive_uses_an_exact_forecast() -> None:
    controller = trimtab.Adaptive(1, 1e-3, a=0.5, b=1, forecast_horizon=2)
    x, states, noise = 0.0, [], np.random.default_rng(1).normal(size=401)
    for t in range(400):
        x = 0.5 * x + controller.step(x, forecast=noise[t : t + 2]).u[0] + noise[t]
        states.append(x)
    assert np.std(states[200:]) < 0.3 and controller.forecast_trust.shape == (2, 1)


def test_adaptive_pickle_and_copy_continue_exactly() -> None:
    controller = trimtab.Adaptive(1, 0.1, gain=GAIN, u_max=1)
    simulate_state_feedback(controller, 100)
    duplicates = pickle.loads(pickle.dumps(controller)), copy.copy(controller)
    expected = simulate_state_feedback(controller, 50)
    for duplicate in duplicates:
        assert_array_equal(simulate_state_feedback(duplicate, 50), expected)


def test_output_controller_matches_the_command(program: str, tmp_path: Path) -> None:
    controller = trimtab.OutputController(**ROOM, inputs=["heater"], outputs=["room"])
    rows = simulate_room(controller, 400)
    assert np.abs(rows[-50:, 0] - 21).max() < 0.3
    assert controller.gains[0, 0] == pytest.approx(0.15, rel=0.3)
    assert controller.predicted_outputs[-1] == pytest.approx(21, abs=0.3)

    signals = {"inputs": ["heater"], "outputs": ["room"]}
    problem = trimtab.Problem(
        signals=signals, cost={"q": 1, "r_rate": 0.002}, limits={"u_min": 0, "u_max": 100}
    )
    problem.write(tmp_path / "room.toml")

    def run_control(outputs: np.ndarray) -> list[float]:
        lines = "".join(json.dumps({"y": [y], "r": [21]}) + "\n" for y in outputs)
        command = [program, "control", "room.toml", "--state", "room.state"]
        reply = subprocess.check_output(command, input=lines, text=True, cwd=tmp_path)
        return [json.loads(line)["u"][0] for line in reply.splitlines()]

    assert_allclose(run_control(rows[:, 0]), rows[:, 1], atol=1e-9)
    resumed = trimtab.OutputController.from_problem(problem, state=tmp_path / "room.state")
    os.remove(tmp_path / "room.state")
    controller.write_state(tmp_path / "room.state")
    assert_allclose(run_control(np.array([20.5])), resumed.step(20.5).u, atol=1e-9)


def test_output_controller_pickle_keeps_the_model_and_commands() -> None:
    controller = trimtab.OutputController(**ROOM)
    simulate_room(controller, 150)
    controller.set_limits(u_max=70)
    restored, duplicate = pickle.loads(pickle.dumps(controller)), copy.copy(controller)
    assert_allclose(restored.gains, controller.gains, rtol=1e-5)
    assert_array_equal(simulate_room(duplicate, 50), simulate_room(controller, 50))
    rows = simulate_room(restored, 100)
    assert rows[:, 1].max() <= 70 and rows[-1, 0] == pytest.approx(21, abs=0.3)
    controller.set_manual(0, 12)
    assert pickle.loads(pickle.dumps(controller)).step(20).u == 12


def test_output_controller_honours_its_options() -> None:
    relay = trimtab.OutputController(**ROOM, u_step=50, disturbances=["outside"])
    rows = simulate_room(relay, 60, d=5, d_forecast=[5, 5], r_preview=[21, 22])
    assert set(rows[:, 1]) <= {0, 50, 100} and relay.gains.shape == (1, 2)
    controller = trimtab.OutputController(**ROOM, y_valid_max=50)
    with pytest.raises(trimtab.ProblemError, match="`r`"):
        controller.step(20)
    controller.set_manual(0, 33)
    assert controller.step(20, 21).u == 33
    assert controller.step(np.nan).status == "missing-measurement"
    assert controller.step(99).status == "out-of-range"
    for keys in {"y": [1, 2]}, {"y": 1, "d": 1}, {"y": 1, "r_preview": np.ones((2, 2))}:
        with pytest.raises(trimtab.ProblemError, match=f"`{list(keys)[-1]}`"):
            controller.step(**keys)
