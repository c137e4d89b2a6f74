"""Monte Carlo comparisons of controllers."""

from __future__ import annotations

import dataclasses
import json
import os
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _trimtab
from ._convert import (
    Array,
    StateSpace,
    Table,
    build_record,
    embed_page,
    nest_keys,
    to_count,
    unpack_arguments,
)
from ._custom import ControllerEntry, CustomControllers
from ._errors import ProblemError
from ._problem import Problem
from ._progress import Progress, report_progress


@dataclasses.dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ControllerResult:
    """One controller's runs. Run `i` has the same plant and noise for every controller."""

    name: str
    kind: str
    regret: float
    """The mean over the runs. A run that diverged counts with the regret that it had reached."""
    stderr: float
    """The standard error of that mean."""
    margin: float
    """The half-width of its 95% interval."""
    difference: dict[str, float]
    """The `mean`, `stderr` and `margin` of the paired difference from the first controller."""
    median: float
    p90: float
    p99: float
    diverged: int
    """The number of runs that diverged."""
    setting: dict[str, float]
    """The values of the sweeps outside `controllers`."""
    tuned: dict[str, float]
    """The selected values of the controller's own sweeps."""
    regrets: Array
    """The regret of each run."""
    is_diverged: NDArray[np.bool_]
    violations: Array
    """Each run's cumulative violation of the input constraints."""
    state_violations: Array
    checkpoints: NDArray[np.int64]
    """The steps at which `curves` is sampled."""
    curves: Array
    """The cumulative regret, with shape ``(runs, checkpoints)``."""
    episode_regrets: Array
    """In place of `curves` if there are episodes, with shape ``(runs, episodes)``."""
    x: Array | None = None
    """With ``trajectories=True``, the states: ``(runs, steps, states)``, NaN after a divergence."""
    u: Array | None = None
    """Likewise, the inputs."""

    def __repr__(self) -> str:
        margin = f" ± {self.margin:.2g}" if len(self.regrets) > 1 else ""
        return (
            f"ControllerResult({self.name!r}, regret={self.regret:.4g}{margin}, "
            f"runs={len(self.regrets)}, diverged={self.diverged})"
        )


@dataclasses.dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Comparison:
    """The results of `compare`, indexed by position or by name.

    ``print`` gives the tables, and a notebook shows the report with its plots.
    """

    controllers: list[ControllerResult]
    """In the order given; with a sweep outside `controllers`, setting after setting."""
    exponents: list[dict[str, Any]]
    """With one such sweep, each controller's fitted exponent of regret against it."""
    text: str
    html: str
    """The report, as one self-contained page."""

    def __getitem__(self, key: int | str) -> ControllerResult:
        if not isinstance(key, str):
            return self.controllers[key]
        matches = [result for result in self.controllers if result.name == key]
        if len(matches) != 1:
            names = [result.name for result in self.controllers]
            raise KeyError(f"{len(matches)} results are named {key!r}; the names are {names}")
        return matches[0]

    def __contains__(self, key: object) -> bool:
        return any(key is result or key == result.name for result in self.controllers)

    def __iter__(self) -> Iterator[ControllerResult]:
        return iter(self.controllers)

    def __len__(self) -> int:
        return len(self.controllers)

    def __repr__(self) -> str:
        return "Comparison(\n" + "".join(f"    {result!r},\n" for result in self) + ")"

    def __str__(self) -> str:
        return self.text

    def _repr_html_(self) -> str:
        return embed_page(self.html)


def _build_comparison(report: Table) -> Comparison:
    results = []
    for summary, arrays in zip(report["controllers"], report["arrays"], strict=True):
        fields = {key: np.nan if value is None else value for key, value in summary.items()}
        if "trajectories" in arrays:
            arrays["x"], arrays["u"] = np.split(arrays["trajectories"], [arrays["state_count"]], 2)
        results.append(build_record(ControllerResult, {**fields, **arrays}))
    return build_record(Comparison, {"exponents": [], **report, "controllers": results})


def compare(
    controllers: Sequence[ControllerEntry] | Problem,
    problem: Problem | None = None,
    *,
    a: ArrayLike | StateSpace | None = None,
    b: ArrayLike | None = None,
    dt: float | None = None,
    instance: str | Table | None = None,
    drift: Table | None = None,
    x0: ArrayLike | None = None,
    noise: ArrayLike | Table | None = None,
    q: ArrayLike | None = None,
    r: ArrayLike | Table | None = None,
    s: ArrayLike | None = None,
    x_ref: ArrayLike | None = None,
    u_ref: ArrayLike | None = None,
    u_min: ArrayLike | None = None,
    u_max: ArrayLike | None = None,
    x_min: ArrayLike | None = None,
    x_max: ArrayLike | None = None,
    gain: ArrayLike | None = None,
    steps: int | Table | None = None,
    runs: int | None = None,
    tuning_runs: int | None = None,
    seed: int | None = None,
    trajectories: bool = False,
    threads: int | None = None,
    output_directory: str | os.PathLike[str] | None = None,
    shard: tuple[int, int] | None = None,
    progress: Progress = None,
) -> Comparison:
    """Simulates controllers on the same plants and noise, as the ``run`` command does.

    Call ``compare(controllers, **keys)``, ``compare(controllers, problem)`` or
    ``compare(problem)``. Keywords replace the keys of `problem`, which can hold any others. Ctrl-C
    stops the call.

    Args:
        controllers: Each is a built-in kind from `list_kinds`, a class of your own, or a dictionary
            with either as ``"kind"``, an optional ``"name"``, and parameters. A parameter given as
            ``{"sweep": [...]}`` is tuned on separate runs. Your class is built as
            ``cls(config, **parameters)`` from a `ControllerConfig`. It has ``act(x) -> u``, and
            optionally ``observe(x, u, x_next)`` and ``end_episode()``. With ``batched = True``,
            one instance serves up to 4,096 runs, and each array has a row for each run.
        a, b, dt, drift, x0: The true plant, which no controller sees. `a` may be a system.
        instance: A named plant in their place, which brings a cost, noise and gain.
        noise: The covariance of the process noise; with neither it nor `x0`, every regret is 0.
        q, r, s, x_ref, u_ref, u_min, u_max, x_min, x_max: The cost and constraints, as in `Mpc`.
        gain: A stabilizing gain, which every controller is told.
        steps, runs, tuning_runs, seed: The size of the job; 16 runs and seed 1 by default.
        trajectories: Whether to record the states and inputs of every run.
        threads: The number of threads for built-in controllers; one for each core by default.
        output_directory: Where to write the report. It also gets a journal, from which an
            interrupted job resumes, unless there are Python controllers or `trajectories`.
        shard: ``(index, count)``: run only this part of the job, and return an empty comparison.
            `merge` combines the parts.
        progress: Whether to show progress on standard error, by default only in a terminal or
            notebook; or a function that is given the completed fraction ten times a second.
    """
    is_system = hasattr(a, "B") and not hasattr(a, "__array__")
    if a is not None:
        a, b, _, dt = unpack_arguments(a, b, (), dt)
    plant_keys = "a b dt instance drift x0 noise"
    tables: dict[str, Any] = nest_keys(
        locals(), plant=plant_keys, known="gain", run="steps runs tuning_runs seed"
    )
    if isinstance(controllers, Problem):
        problem, custom = controllers, CustomControllers([])
    else:
        custom = CustomControllers(controllers)
        tables["controllers"] = custom.entries
    if problem is None:
        problem = Problem({"run": {}} | tables)
    elif tables:
        if is_system:  # It has its own time base, whatever that of `problem` is.
            tables["plant"]["dt"] = dt
        problem = problem.replace(**tables)
    # A journal could not detect an edit of a Python controller.
    has_journal = not custom.factories and not trajectories
    if shard is not None and not has_journal:
        raise ProblemError("`shard` excludes Python controllers and `trajectories`", "shard")
    options = {
        "output_directory": output_directory,
        "has_journal": has_journal,
        "shard": shard,
        "threads": to_count("threads", threads),
        "trajectories": trajectories,
        "program_path": _trimtab.__file__,
    }
    with report_progress("compare", progress) as on_progress:
        report = _trimtab.compare(problem._document, custom.start_batch, options, on_progress)
    if report is None:
        return Comparison(controllers=[], exponents=[], text="", html="")
    return _build_comparison(report)


def merge(directory: str | os.PathLike[str]) -> Comparison:
    """Returns the results in the output directory of a finished job, or of all its shards."""
    return _build_comparison(_trimtab.merge(directory))


def list_kinds() -> dict[str, dict[str, dict[str, Any]]]:
    """Returns the built-in ``"controllers"`` and ``"instances"``, with their defaults."""
    kinds: dict[str, dict[str, dict[str, Any]]] = json.loads(_trimtab.list_kinds())
    return kinds
