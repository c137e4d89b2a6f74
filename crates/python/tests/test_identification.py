"""Identification from arrays, data frames and files, against the true plant and the command."""

import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any

import control
import numpy as np
import pandas as pd
import pytest
import scipy.signal
from numpy.testing import assert_allclose

import trimtab

PLANT = control.ss(control.tf(0.15, [600, 1])).sample(60)
U = trimtab.generate_signal(u_min=0, u_max=100, steps=400)[:, 0]
Y = 15 + control.forced_response(PLANT, U=U).outputs + np.random.default_rng(1).normal(0, 0.05, 400)
FRAME = pd.DataFrame({"heater": U, "room": Y}, pd.date_range("2026-01-01", periods=400, freq="min"))
COLUMNS: dict[str, Any] = {"inputs": "heater", "outputs": "room"}


@pytest.fixture(scope="module")
def model() -> trimtab.Identification:
    return trimtab.identify(FRAME, **COLUMNS)


def test_model_converts_to_both_libraries(model: trimtab.Identification) -> None:
    assert_allclose(model.gains, [[0.15]], rtol=0.02)
    assert_allclose(model.time_constants, [[600]], rtol=0.05)
    system = pickle.loads(pickle.dumps(model)).to_control()
    assert (system.dt, system.input_labels) == (60, ["heater"])
    assert system.dcgain() == pytest.approx(model.gains[0, 0])
    simulated = model.y_op + scipy.signal.dlsim(model.to_scipy(), U - model.u_op)[1][:, 0]
    assert np.std(simulated[100:] - Y[100:]) < 0.06
    assert "heater" in str(model) and "heater" in model._repr_html_()


def test_every_source_gives_the_command_s_model(
    run_command: Callable[..., Any], tmp_path: Path
) -> None:
    path, seconds = tmp_path / "log.csv", 60.0 * np.arange(400)
    FRAME.to_csv(path, index_label="time")
    expected = run_command("identify", path, "--input", "heater", "--output", "room")
    for actual in [
        trimtab.identify(U, Y, dt=60),
        trimtab.identify(U[:, None], list(Y), dt=60),
        trimtab.identify(path, **COLUMNS),
        trimtab.identify(FRAME.heater, FRAME[["room"]]),
        trimtab.identify(FRAME[::-1].tz_localize("UTC").assign(note='a, "b"'), **COLUMNS),
        trimtab.identify(FRAME.set_axis(seconds), **COLUMNS),
        trimtab.identify(FRAME.set_axis(pd.to_timedelta(seconds, "s")), **COLUMNS),
        trimtab.identify(FRAME.rename_axis("stamp").reset_index(), **COLUMNS),
        trimtab.identify(FRAME.set_axis(seconds**2), **COLUMNS, time=False, dt=60),
    ]:
        assert_allclose(actual.gains, expected["gains"], rtol=1e-6)
        assert_allclose(actual.time_constants, expected["time_constants"], rtol=1e-6)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_dropped_rows_and_several_frames_keep_the_time_base() -> None:
    frames = [FRAME[:150].drop(FRAME.index[50:90]), FRAME[150:300].assign(on=True)]
    model = trimtab.identify(frames, **COLUMNS, validate=FRAME[300:])
    assert_allclose(model.time_constants, [[600]], rtol=0.1)
    assert model.validation_fit_percent > 90


def test_bad_arguments_are_named() -> None:
    with pytest.raises(trimtab.ProblemError, match="a row for each sample"):
        trimtab.identify(U[None], Y[None])
    with pytest.raises(trimtab.ProblemError, match="valve"):
        trimtab.identify(FRAME, inputs="valve", outputs="room")
    with pytest.raises(trimtab.ProblemError, match="different indexes"):
        trimtab.identify(FRAME.heater[1:], FRAME.room[:-1])
    with pytest.raises(TypeError, match="`inputs` and `outputs`"):
        trimtab.identify(FRAME)
    with pytest.raises(FileNotFoundError, match=r"absent\.csv"):
        trimtab.identify("absent.csv", **COLUMNS)
    with pytest.warns(UserWarning, match="u1"):
        trimtab.identify(np.ones(400), Y)


@pytest.mark.parametrize("kind", [trimtab.Mpc, trimtab.OutputController])
def test_identified_model_controls_the_plant_without_offset(
    model: trimtab.Identification, kind: type
) -> None:
    keys = {"q": 1, "r_rate": 0.002, "u_min": 0, "u_max": 100}
    if kind is trimtab.Mpc:
        controller, targets = trimtab.Mpc(model, **keys, horizon=20, y_ref=21), ()
    else:
        controller, targets = trimtab.OutputController(**keys, model=model), (21,)
    x, outputs = np.zeros(1), []
    for t in range(200):
        outputs.append(12 + PLANT.C @ x)
        x = PLANT.dynamics(t, x, 0.8 * controller.step(outputs[-1], *targets).u)
    assert_allclose(outputs[-20:], 21, atol=0.1)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_numeric_labels_select_by_label() -> None:
    frame = pd.DataFrame(np.c_[np.random.default_rng(1).normal(size=400), U, Y])
    for log, inputs, outputs in [
        (frame, [1], [2]),
        (frame.set_axis(FRAME.index), 1, 2),
        (frame.set_axis(["0", "1", "2.5"], axis=1), "1", "2.5"),
    ]:
        model = trimtab.identify(log, inputs=inputs, outputs=outputs)
        assert_allclose(model.gains, [[0.15]], rtol=0.02)


def test_dates_in_a_text_or_multiple_index_give_the_period() -> None:
    levels = pd.MultiIndex.from_arrays([["site"] * 400, FRAME.index])
    for index in FRAME.index.astype(str), levels:
        assert trimtab.identify(FRAME.set_axis(index), **COLUMNS).sample_time == 60
    assert trimtab.identify(U, Y, dt=pd.Timedelta("1min")).sample_time == 60


def test_mpc_of_a_model_weighs_outputs_and_reads_labels() -> None:
    valve = trimtab.generate_signal(u_min=0, u_max=100, steps=400, seed=2)[:, 0]
    level = scipy.signal.lfilter([0, 0, 0.04], [1, -0.8], valve - 50) + 0.1 * Y
    frame = FRAME.assign(valve=valve, level=level + np.random.default_rng(3).normal(0, 0.02, 400))
    model = trimtab.identify(frame, inputs=["heater", "valve"], outputs=["room", "level"])
    y, y_ref = frame[["room", "level"]].mean(), frame[["room", "level"]].mean() + 0.1
    keys: dict[str, Any] = {"r_rate": 1, "horizon": 30}
    expected = trimtab.Mpc(model, q=[1, 2], y_ref=y_ref.to_numpy(), **keys).step(y.to_numpy()).u
    controller = pickle.loads(pickle.dumps(trimtab.Mpc(model, q=1, y_ref=y_ref[::-1], **keys)))
    controller.set_cost(q=[1, 2])
    assert_allclose(controller.step(y[::-1]).u, expected, rtol=1e-7)

    learners = [trimtab.OutputController(1, 1, u_min=0, u_max=100, model=model) for _ in range(2)]
    for _ in range(3):
        actual = learners[0].step(y[::-1], y_ref[::-1]).u
        assert_allclose(actual, learners[1].step(y.to_numpy(), y_ref.to_numpy()).u)
