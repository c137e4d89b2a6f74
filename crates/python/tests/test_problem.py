"""Problem files and test signals, against the command."""

import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import trimtab


def test_lqr_matches_the_command(run_command: Callable[..., Any], docs: Path) -> None:
    path = docs / "examples/cart.toml"
    expected = run_command("lqr", path)
    with pytest.warns(UserWarning, match="ignores the constraints"):
        k, p, poles = trimtab.Problem.read(path).solve_lqr()
    assert_array_equal(k, expected["k"])
    assert_array_equal(p, expected["p"])
    assert_array_equal(np.c_[poles.real, poles.imag], expected["poles"])


def test_signal_matches_the_command(run_command: Callable[..., Any], tmp_path: Path) -> None:
    limits = {"u_min": [0, -1], "u_max": 5, "du_max": 0.5}
    problem = trimtab.Problem(signals={"inputs": ["p", "q"], "outputs": ["y"]}, limits=limits)
    problem.write(tmp_path / "signal.json")
    expected = run_command("signal", tmp_path / "signal.json")["u"]
    assert_array_equal(trimtab.generate_signal(problem), expected)
    assert_array_equal(trimtab.generate_signal(**limits), expected)


@pytest.mark.parametrize("name", ["problem.toml", "problem.json"])
def test_written_and_pickled_problems_are_equal(name: str, tmp_path: Path) -> None:
    problem = trimtab.Problem(name='a "b"', plant={"a": np.eye(2) / 3}, limits={"u_max": np.inf})
    problem.write(tmp_path / name)
    restored = trimtab.Problem.read(tmp_path / name)
    assert restored == problem == pickle.loads(pickle.dumps(restored))
    assert restored.to_dict()["limits"] == {"u_max": np.inf}
    assert restored.replace(limits={"u_max": None}, name=None).to_dict().keys() == {
        "plant",
        "limits",
    }


def test_errors_name_the_file_key_and_line(tmp_path: Path) -> None:
    path = tmp_path / "bad.toml"
    with pytest.raises(FileNotFoundError, match=r"bad\.toml"):
        trimtab.Problem.read(path)
    path.write_text("plant = { a = 1, b = 1 }\ncost = { q = 1, r = -1 }")
    with pytest.raises(trimtab.ProblemError, match=r"bad\.toml") as caught:
        trimtab.Problem.read(path).solve_lqr()
    assert (caught.value.key, caught.value.line) == ("cost.r", 2)
    path.write_text("plant = {")
    with pytest.raises(trimtab.ProblemError, match=r"bad\.toml"):
        trimtab.Problem.read(path)


def test_scheduled_changes_are_not_silently_dropped(docs: Path) -> None:
    with pytest.raises(trimtab.ProblemError, match="only a simulation"):
        trimtab.Mpc.from_problem(trimtab.Problem.read(docs / "examples/cart-mpc.toml"))
