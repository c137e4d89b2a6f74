"""Riccati, Lyapunov and discretization, against python-control and SciPy."""

import control
import numpy as np
import pytest
import scipy.linalg
import scipy.signal
from numpy.testing import assert_allclose

import trimtab

CART = np.array([[0.0, 1.0], [0.0, 0.0]]), np.array([[0.0], [1.0]]), np.eye(2), np.zeros((2, 1))


@pytest.mark.parametrize(("n", "m"), [(1, 1), (2, 1), (4, 2), (3, 5), (12, 4), (60, 15)])
def test_dlqr_matches_python_control(n: int, m: int) -> None:
    rng = np.random.default_rng(n)
    a, b = rng.normal(size=(n, n)) * 1.1 / np.sqrt(n), rng.normal(size=(n, m))
    root = rng.normal(size=(n + m, 2 * (n + m)))
    joint = root @ root.T
    arguments = a, b, joint[:n, :n], joint[n:, n:], joint[:n, n:]
    k, p, poles = trimtab.dlqr(*arguments)
    expected_k, expected_p, expected_poles = control.dlqr(*arguments)
    assert_allclose(k, expected_k, rtol=1e-7, atol=1e-9)
    assert_allclose(p, expected_p, rtol=1e-7, atol=1e-9)
    assert np.abs(poles[:, None] - expected_poles).min(axis=0).max() < 1e-5
    assert_allclose(trimtab.solve_dare(*arguments), p)


def test_systems_of_both_libraries_are_accepted() -> None:
    sampled = control.ss(*CART).sample(0.1)
    expected = control.dlqr(sampled, np.eye(2), 0.5)[0]
    for actual in [
        trimtab.dlqr(sampled, 1, 0.5),
        trimtab.dlqr(sampled, 1, r=0.5, dt=0.1),
        trimtab.dlqr(control.ss(*CART), q=[1, 1], r=0.5, dt=0.1),
        trimtab.dlqr(scipy.signal.StateSpace(*CART), 1, 0.5, dt=0.1),
        trimtab.dlqr(scipy.signal.StateSpace(*CART).to_discrete(0.1), 1, 0.5),
        trimtab.dlqr(CART[0], [0, 1], 1, 0.5, dt=0.1),
    ]:
        assert_allclose(actual[0], expected)


def test_time_base_is_never_guessed() -> None:
    for system in control.ss(*CART), scipy.signal.StateSpace(*CART):
        with pytest.raises(trimtab.ProblemError, match="`dt` is required"):
            trimtab.dlqr(system, 1, 1)
    with pytest.raises(trimtab.ProblemError, match=r"period is 0\.1"):
        trimtab.dlqr(control.ss(*CART, 0.1), 1, 1, dt=0.2)
    with pytest.raises(trimtab.ProblemError, match="continuous time"):
        trimtab.discretize(control.ss(*CART, 0.1), dt=0.1)
    with pytest.raises(TypeError, match="state-space"):
        trimtab.dlqr(control.tf(1, [1, 0.5], 1), 1, 1)


def test_discretize_matches_scipy() -> None:
    rng = np.random.default_rng(1)
    a, b = rng.normal(size=(5, 5)), rng.normal(size=(5, 2))
    expected = scipy.signal.cont2discrete((a, b, np.eye(5), np.zeros((5, 2))), 0.3)
    assert_allclose(np.hstack(trimtab.discretize(a, b, dt=0.3)), np.hstack(expected[:2]))


def test_lyapunov_and_average_cost_match_scipy() -> None:
    a, b, gain = np.array([[0.9, 0.4], [-0.2, 0.7]]), np.array([[0.0], [1.0]]), np.array([[0, 0.3]])
    noise = np.array([[2.0, 0.5], [0.5, 1.0]])
    covariance = scipy.linalg.solve_discrete_lyapunov(a - b @ gain, noise)
    assert_allclose(trimtab.solve_lyapunov(a - b @ gain, noise), covariance)
    with pytest.raises(trimtab.ProblemError, match="`w` is not symmetric"):
        trimtab.solve_lyapunov(a - b @ gain, np.triu(noise))
    actual = trimtab.compute_average_cost(a, b, 1, 2, gain=gain, noise=noise)
    assert actual == pytest.approx(np.trace((np.eye(2) + 2 * gain.T @ gain) @ covariance))


def test_equation_without_solution_raises() -> None:
    with pytest.raises(trimtab.RiccatiError, match="stabilizable"):
        trimtab.dlqr(2, 0, 1, 1)
    with pytest.raises(trimtab.RiccatiError):
        trimtab.solve_lyapunov(1.5, 1)
    with pytest.raises(trimtab.RiccatiError):
        trimtab.Mpc(2, 0, 1, 1, horizon=3)
