"""Replays a problem file's closed loop through `trimtab.Mpc` and a persistent `daqp.Model`.

DAQP is timed only in `update` and `solve`, on the faster of two condensed forms that gives the same
inputs. Condensing, the terminal Riccati solve and computing its bounds from the state are not
timed. Trimtab is timed in `step` and, if the plant drifts, in `set_model` with that Riccati solve.

The file may have bounds on inputs and states, an input polytope, targets, a linear drift and a
shrinking horizon, with every matrix written in full.
"""

import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import daqp
import numpy as np
from scipy.linalg import block_diag

import trimtab

Table = dict[str, Any]


class CondensedQp(NamedTuple):
    """Minimize `v' hessian v` with `rows @ v + offsets @ [x, 1]` within the bounds.

    The first rows bound the inputs. With `simple_count`, they are the identity, and are left out.
    """

    hessian: np.ndarray
    rows: np.ndarray
    offsets: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    simple_count: int
    first_input: np.ndarray
    """The first input is this times `[x, 1, v]`."""


def condense(tables: Table, a: np.ndarray, b: np.ndarray, horizon: int, plain: bool) -> CondensedQp:
    """The variables are the inputs' deviations from the LQR's: whitened, or else `plain`."""
    (n, m), cost, limits = b.shape, tables["cost"], tables.get("limits", {})
    q, r, s = (np.array(cost.get(key, 0 * b), float) for key in "qrs")
    x_ref, u_ref = np.array(cost.get("x_ref", [0] * n)), np.array(cost.get("u_ref", [0] * m))
    terminal = cost.get("terminal", "riccati")
    p = trimtab.solve_dare(a, b, q, r, s) if terminal == "riccati" else np.array(terminal, float)
    # The state is [x - x_ref, 1].
    a = np.block([[a, (a @ x_ref + b @ u_ref - x_ref)[:, None]], [np.zeros(n), 1]])
    b, s, q, p = np.r_[b, np.zeros((1, m))], np.r_[s, np.zeros((1, m))], *map(pad_weight, (q, p))
    laws = []
    for _ in range(horizon):
        hessian = r + b.T @ p @ b
        gain = np.linalg.solve(hessian, b.T @ p @ a + s.T)
        p = q + a.T @ p @ a - gain.T @ hessian @ gain
        p = (p + p.T) / 2
        laws.append((gain, np.linalg.inv(np.linalg.cholesky(hessian)).T))
    state, inputs, states = np.eye(n + 1, n + 1 + horizon * m), [], []
    state[:n, n] = -x_ref
    for stage, (gain, whitening) in enumerate(reversed(laws)):
        deviation = -gain @ state
        deviation[:, n + 1 + stage * m :][:, :m] += whitening
        state = a @ state + b @ deviation
        inputs.append(deviation + np.outer(u_ref, state[n]))
        states.append(state[:n] + np.outer(x_ref, state[n]))

    def read_bounds(key: str, size: int, free: float) -> np.ndarray:
        bounds = np.array(limits.get(key, [None] * size), float)
        return np.tile(np.where(np.isfinite(bounds), bounds, free), horizon)

    faces = np.array(limits.get("f_u", []), float).reshape(-1, m)
    rows = np.vstack([*inputs, *(faces @ u for u in inputs), *states])
    sizes = m, len(faces), n
    lower = np.hstack(list(map(read_bounds, ("u_min", "none", "x_min"), sizes, [-1e30] * 3)))
    upper = np.hstack(list(map(read_bounds, ("u_max", "b_u", "x_max"), sizes, [1e30] * 3)))
    simple_count, transform = plain * horizon * m, np.eye(horizon * m)
    if plain:
        transform = np.linalg.inv(rows[:simple_count, n + 1 :])
        rows[:, n + 1 :] = rows[:, n + 1 :] @ transform
    kept = (lower > -1e30) | (upper < 1e30) | (np.arange(len(rows)) < simple_count)
    matrix, offsets = rows[kept, n + 1 :][simple_count:].copy(), rows[kept, : n + 1]
    hessian = transform.T @ transform
    return CondensedQp(hessian, matrix, offsets, lower[kept], upper[kept], simple_count, rows[:m])


def pad_weight(weight: np.ndarray) -> np.ndarray:
    return block_diag(weight, 0)


def time_replays(replay: Callable[[], Iterator[float]]) -> float:
    """The mean over the steps of each step's least time."""
    deadline, times = time.perf_counter() + 0.3, []
    while len(times) < 2 or (len(times) < 30 and time.perf_counter() < deadline):
        times.append(list(replay()))
    return float(np.min(times, axis=0).mean())


def time_mpc(problem: trimtab.Problem) -> tuple[float, float]:
    """Seconds per step for Trimtab and for DAQP."""
    tables, trace, clock = problem.to_dict(), problem.simulate_mpc(), time.perf_counter
    plant, states = tables["plant"], list(trace.x[:-1])
    drift, is_shrinking = plant.get("drift"), tables["mpc"].get("shrinking", False)
    models = [
        [np.add(plant[key], t * np.array((drift or {}).get(key, 0.0))) for key in "ab"]
        for t in range(len(states))
    ]

    def replay_trimtab() -> Iterator[float]:
        controller = trimtab.Mpc.from_problem(problem.replace(plant={"drift": None}))
        for x, (a, b) in zip(states, models, strict=True):
            start = clock()
            if drift:
                controller.set_model(a, b)
            controller.step(x).u  # noqa: B018
            yield clock() - start

    def time_daqp(plain: bool) -> float:
        horizons = tables["mpc"]["horizon"] - is_shrinking * np.arange(len(states))
        count = len(states) if drift or is_shrinking else 1
        qps = [condense(tables, *models[t], horizons[t], plain) for t in range(count)]

        def replay() -> Iterator[float]:
            model = daqp.Model()
            for t, x in enumerate(states):
                qp = qps[t % count]
                shift = qp.offsets @ np.r_[x, 1]
                upper, lower = qp.upper - shift, qp.lower - shift
                if t == 0 or is_shrinking:
                    # Set-up before the first state is not timed.
                    start = clock()
                    model.setup(qp.hessian, np.zeros(len(qp.hessian)), qp.rows, upper, lower)
                    start = start if t else clock()
                elif drift:
                    start = clock()
                    model.update(A=qp.rows, bupper=upper, blower=lower)
                else:
                    start = clock()
                    model.update(bupper=upper, blower=lower)
                v = model.solve()[0]
                seconds = clock() - start
                error = np.abs(qp.first_input @ np.r_[x, 1, v] - trace.u[t]).max()
                if not error <= 1e-3 * np.abs(trace.u).max():
                    raise ArithmeticError(f"DAQP's input differs by {error:.1e} at step {t}")
                yield seconds

        return time_replays(replay)

    peer = time_daqp(plain=False)
    if not drift and not is_shrinking:
        try:
            peer = min(peer, time_daqp(plain=True))
        except (ArithmeticError, RuntimeError, np.linalg.LinAlgError):
            pass  # The plain form is ill-conditioned for an unstable plant.
    return time_replays(replay_trimtab), peer
