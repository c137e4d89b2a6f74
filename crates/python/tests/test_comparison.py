"""Monte Carlo comparisons, with built-in and Python controllers."""

import _thread
import functools
import pickle
import signal
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import control
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import trimtab

A, B = np.array([[0.9, 0.3], [0.0, 0.8]]), np.array([[0.0, 0.2], [1.0, 0.0]])
GAIN = np.array([[0.1, 0.3], [0.2, 0.0]])
KEYS: dict[str, Any] = {"a": A, "b": B, "q": 1, "r": 1, "noise": 1, "gain": GAIN}
KEYS |= {"steps": 40, "runs": 19}


class Feedback:
    def __init__(self, config: trimtab.ControllerConfig, scale: float = 1) -> None:
        self.gain = scale * config.gain

    def act(self, x: np.ndarray) -> np.ndarray:
        return -x @ self.gain.T


class BatchedFeedback(Feedback):
    batched = True


@pytest.mark.parametrize(
    "tables",
    [
        {},
        {"limits": {"u_min": -0.3, "u_max": 0.2}, "cost": {"x_ref": [1, 0]}},
        {"episodes": {"count": 2}},
    ],
)
def test_python_controllers_get_the_noise_of_built_in_ones(tables: dict[str, Any]) -> None:
    controllers = ["fixed-gain", Feedback, BatchedFeedback]
    expected, *others = trimtab.compare(controllers, trimtab.Problem(tables), **KEYS)
    assert expected.regrets.std() > 0 and len(others) == 2
    for actual in others:
        assert_allclose(actual.regrets, expected.regrets, rtol=1e-9)
        assert_allclose(actual.curves, expected.curves, rtol=1e-4, atol=1e-4)
        assert_allclose(actual.episode_regrets, expected.episode_regrets, rtol=1e-9)


def test_batched_controller_is_called_once_a_step_on_the_calling_thread() -> None:
    transitions, threads = [], set()

    class Recorder(BatchedFeedback):
        def observe(self, *transition: np.ndarray) -> None:
            transitions.append(transition)
            threads.add(threading.current_thread())

    result = trimtab.compare([Recorder], **KEYS, u_max=0.1, trajectories=True)[0]
    x, u, x_next = np.transpose(transitions, (1, 2, 0, 3))
    assert x.shape == (19, 40, 2) and threads == {threading.current_thread()}
    assert_array_equal(x, result.x)
    assert_array_equal(u, result.u)
    assert_array_equal(x_next[:, :-1], x[:, 1:])
    assert_allclose(u, np.minimum(-x @ GAIN.T, 0.1), atol=1e-12)


def test_regret_matches_its_definition() -> None:
    result = trimtab.compare(["fixed-gain"], **KEYS, trajectories=True)[0]
    k, p, _ = trimtab.dlqr(A, B, 1, 1)
    error = result.u + result.x @ k.T
    expected = np.einsum("rti,ij,rtj->r", error, np.eye(2) + B.T @ p @ B, error)
    assert_allclose(result.regrets, expected, rtol=1e-6)
    assert result.regret == pytest.approx(expected.mean()) and result.checkpoints[-1] == 40


def test_seeds_and_episodes_reach_each_run() -> None:
    seeds, ended = [], []

    class Forgetful(Feedback):
        def __init__(self, config: trimtab.ControllerConfig) -> None:
            super().__init__(config)
            seeds.append(config.seed)

    class Persistent(Feedback):
        def end_episode(self) -> None:
            ended.append(self)

    trimtab.compare([Forgetful, Persistent], trimtab.Problem(episodes={"count": 3}), **KEYS)
    assert (len(set(seeds)), len(ended), len(set(ended))) == (3 * 19, 2 * 19, 19)


def test_parameters_are_passed_and_sweeps_are_tuned() -> None:
    comparison = trimtab.compare(
        [
            {"kind": BatchedFeedback, "name": "tuned", "scale": {"sweep": [-0.5, 1.5, 9]}},
            functools.partial(BatchedFeedback, scale=1.5),
            {"kind": Feedback, "scale": np.float32(1.5)},
        ],
        **KEYS,
    )
    assert comparison["tuned"].tuned == {"scale": 1.5}
    assert_allclose(comparison["BatchedFeedback"].regrets, comparison["tuned"].regrets)
    assert_allclose(comparison["Feedback"].regrets, comparison["tuned"].regrets)


@pytest.mark.parametrize("kind", [Feedback, BatchedFeedback])
def test_faults_of_a_python_controller_surface(kind: type) -> None:
    def compare_with(act: Callable[..., Any], **keys: Any) -> trimtab.Comparison:
        return trimtab.compare(["adaptive", type("Faulty", (kind,), {"act": act})], **KEYS | keys)

    with pytest.raises(ZeroDivisionError):
        compare_with(lambda self, x: 1 // 0)
    for value in None, 0.0, np.zeros(3), "text":
        with pytest.raises((TypeError, trimtab.ProblemError), match=r"act\(x\)"):
            compare_with(lambda self, x, value=value: value)
    assert compare_with(lambda self, x: x * np.nan, u_max=1)["Faulty"].diverged == 19
    assert compare_with(lambda self, x: x * 1e30)["Faulty"].is_diverged.all()


def test_results_match_the_command(run_command: Callable[..., Any], tmp_path: Path) -> None:
    problem = trimtab.Problem(
        plant={"instance": "cassel"},
        run={"steps": {"sweep": [200, 400]}, "runs": 4},
        controllers=["doubling", {"kind": "adaptive", "name": "<b>"}],
    )
    problem.write(tmp_path / "job.toml")
    expected = run_command("run", tmp_path / "job.toml")["controllers"]
    comparison = pickle.loads(pickle.dumps(trimtab.compare(problem)))
    for key in "name", "regret", "stderr", "p99", "setting":
        assert [getattr(result, key) for result in comparison] == [row[key] for row in expected]
    assert "<b>" not in comparison.html and "<svg" not in comparison._repr_html_()


def test_shards_merge_to_the_whole_job(tmp_path: Path) -> None:
    for index in range(2):
        assert not trimtab.compare(
            ["adaptive"], **KEYS, output_directory=tmp_path, shard=(index, 2)
        )
    expected = trimtab.compare(["adaptive"], **KEYS, threads=1)
    assert_array_equal(trimtab.merge(tmp_path)[0].regrets, expected[0].regrets)


def test_python_controllers_are_never_resumed_from_a_journal(tmp_path: Path) -> None:
    trimtab.compare([Feedback], **KEYS, output_directory=tmp_path)
    assert (tmp_path / "report.html").is_file() and not list(tmp_path.glob("*.journal"))
    with pytest.raises(trimtab.ProblemError, match="choose another output directory"):
        trimtab.compare([Feedback], **KEYS, output_directory=tmp_path)


@pytest.mark.parametrize("controller", ["adaptive", BatchedFeedback])
def test_endless_job_reports_progress_and_stops_on_interrupt(
    controller: Any, request: pytest.FixtureRequest
) -> None:
    # A process that is started in the background inherits an ignored SIGINT.
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, previous_handler))
    started = threading.Event()
    interrupter = threading.Thread(target=lambda: started.wait() and _thread.interrupt_main())
    interrupter.start()
    with pytest.raises(KeyboardInterrupt):
        trimtab.compare([controller], **KEYS | {"steps": 10**12}, progress=lambda _: started.set())
    interrupter.join()


def test_every_listed_controller_runs() -> None:
    kinds = list(trimtab.list_kinds()["controllers"])
    comparison = trimtab.compare(kinds, instance="cassel", steps=50, runs=1)
    assert [result.kind for result in comparison] == kinds


def test_discrete_system_is_not_sampled_with_the_problem_s_period() -> None:
    system = control.ss(0.9, 1, 1, 0, True)
    keys: dict[str, Any] = {"q": 1, "r": 1, "noise": 1, "gain": 0.1, "steps": 50}
    problem = trimtab.Problem(plant={"a": -1, "b": 1, "dt": 0.1})
    actual = trimtab.compare(["fixed-gain"], problem, a=system, **keys)
    assert "fixed-gain" in actual
    assert actual[0].regret == trimtab.compare(["fixed-gain"], a=0.9, b=1, **keys)[0].regret


def test_job_without_a_journal_does_not_replace_another_s_report(tmp_path: Path) -> None:
    keys: dict[str, Any] = {"instance": "cassel", "steps": 50, "output_directory": tmp_path}
    trimtab.compare(["fixed-gain"], **keys)
    with pytest.raises(trimtab.ProblemError, match="another job's results"):
        trimtab.compare(["adaptive"], **keys, trajectories=True)
