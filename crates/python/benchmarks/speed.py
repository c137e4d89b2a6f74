"""Times the package from Python, beside its peers: python speed.py [MPC_PROBLEM_FILE ...]

Needs control, slycot and daqp. Each time is the least of several repeats, on one thread.
"""

import os

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", RAYON_NUM_THREADS="1")

import sys
import time
import timeit
from collections.abc import Callable

import control
import numpy as np
from daqp_mpc import time_mpc

import trimtab


def time_call(call: Callable[[], object]) -> float:
    """Seconds per call."""
    count = max(1, int(0.02 / min(timeit.repeat(call, number=1, repeat=3))))
    return min(timeit.repeat(call, number=count, repeat=9)) / count


def draw_plant(n: int, m: int, radius: float) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(n)
    a = rng.normal(size=(n, n))
    return a * radius / np.abs(np.linalg.eigvals(a)).max(), rng.normal(size=(n, m))


def report_dlqr(n: int, m: int) -> None:
    arguments = *draw_plant(n, m, 1.1), np.eye(n), np.eye(m)
    own = time_call(lambda: trimtab.dlqr(*arguments))
    peer = min(
        time_call(lambda method=method: control.dlqr(*arguments, method=method))
        for method in ("slycot", "scipy")
    )
    print(f"dlqr {n}x{m}: {own * 1e6:.1f} us; control.dlqr {peer * 1e6:.0f} us; {peer / own:.1f}x")


def report_step_overhead() -> None:
    """The whole time of the cheapest step bounds what the conversions add to any step."""
    controller = trimtab.Mpc(0.5 * np.eye(4), np.eye(4, 2), 1, 1, horizon=1)
    states = {"array": np.ones(4), "list": [1.0] * 4, "float32": np.ones(4, np.float32)}
    states["strided array"] = np.ones((4, 3))[:, 0]
    for name, x in states.items():
        seconds = time_call(lambda x=x: controller.step(x).u)
        print(f"step(x).u of a trivial MPC, from {name}: {seconds * 1e9:.0f} ns")


def report_adaptive_overhead(n: int, m: int) -> None:
    """The same closed loop, stepped by the simulator in Rust and replayed from Python."""
    (a, b), steps = draw_plant(n, m, 0.9), 20_000
    keys = {"a": a, "b": b, "q": 1, "r": 1, "noise": 1, "gain": np.zeros((m, n)), "steps": steps}
    controller, states = trimtab.Adaptive(np.eye(n), np.eye(m), gain=keys["gain"]), [np.zeros(n)]
    for w in np.random.default_rng(1).normal(size=(steps - 1, n)):
        states.append(a @ states[-1] + b @ controller.step(states[-1]).u + w)

    def replay() -> None:
        controller = trimtab.Adaptive(np.eye(n), np.eye(m), gain=keys["gain"])
        for x in states:
            controller.step(x).u  # noqa: B018

    own = time_call(replay) / steps
    native = time_call(lambda: trimtab.compare(["adaptive"], **keys, runs=4, threads=1)) / 4 / steps
    print(f"Adaptive {n}x{m}: {own * 1e9:.0f} ns from Python; {native * 1e9:.0f} ns in Rust")


class RestartLqr:
    """RestartLQR (Luo, Gupta and Kolar) for all runs at once. It records its own time."""

    batched = True
    seconds = 0.0

    def __init__(self, config: trimtab.ControllerConfig) -> None:
        runs, n, m = config.run_count, config.state_count, config.input_count
        self.config, self.rng, self.step_count = config, np.random.default_rng(config.seeds), 0
        self.gains = np.tile(config.gain, (runs, 1, 1))
        self.sums = np.zeros((runs, n + m, 2 * n + m))

    def act(self, x: np.ndarray) -> np.ndarray:
        start = time.perf_counter()
        u = 0.2 * self.rng.standard_normal(self.gains.shape[:2])
        u -= np.einsum("rij,rj->ri", self.gains, x)
        RestartLqr.seconds += time.perf_counter() - start
        return u

    def observe(self, x: np.ndarray, u: np.ndarray, x_next: np.ndarray) -> None:
        start, n = time.perf_counter(), self.config.state_count
        rows = np.concatenate([x, u, x_next], axis=1)
        self.sums += np.einsum("ri,rj->rij", rows[:, :-n], rows)
        self.step_count += 1
        if self.step_count % 1000 == 0:
            models = np.linalg.solve(self.sums[:, :, :-n], self.sums[:, :, -n:]).transpose(0, 2, 1)
            for gain, model in zip(self.gains, models, strict=True):
                gain[:] = trimtab.dlqr(model[:, :n], model[:, n:], self.config.q, self.config.r)[0]
            self.sums[:] = 0
        RestartLqr.seconds += time.perf_counter() - start


def report_batched(n: int, m: int, runs: int) -> None:
    (a, b), results = draw_plant(n, m, 0.9), []
    keys = {"a": a, "b": b, "q": 1, "r": 1, "noise": 1, "gain": np.zeros((m, n))}
    for _ in range(3):
        RestartLqr.seconds, start = 0.0, time.perf_counter()
        trimtab.compare([RestartLqr], **keys, steps=4000, runs=runs, progress=False)
        results.append((time.perf_counter() - start, RestartLqr.seconds))
    total, own = min(results)
    print(f"batched {n}x{m}, {runs} runs: {total:.3f} s, {total / own:.2f}x its own {own:.3f} s")


def main() -> None:
    for size in (2, 1), (4, 2), (12, 4), (100, 25):
        report_dlqr(*size)
    report_step_overhead()
    for size in (1, 1), (4, 2):
        report_adaptive_overhead(*size)
    for size in (1, 1, 16), (1, 1, 1024), (4, 2, 16), (4, 2, 1024), (12, 4, 256):
        report_batched(*size)
    ratios = []
    for path in sys.argv[1:]:
        own, peer = time_mpc(trimtab.Problem.read(path))
        ratios.append(peer / own)
        print(f"{os.path.basename(path)}: {own * 1e6:.2f} us; DAQP {peer * 1e6:.2f} us")
    if ratios:
        print(f"MPC step: {np.exp(np.log(ratios).mean()):.1f}x DAQP, at least {min(ratios):.2f}x")


if __name__ == "__main__":
    main()
