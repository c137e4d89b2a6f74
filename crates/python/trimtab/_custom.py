"""Controllers written in Python, as entries of a comparison."""

import copy
import dataclasses
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from ._controller import Controller
from ._convert import Array, Table, to_float_array
from ._errors import ProblemError

ControllerEntry: TypeAlias = str | Table | Callable[..., Any]


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class ControllerConfig:
    """What a controller in a comparison is told. It never includes the true plant.

    With targets, the controller's states, inputs and bounds are deviations from them.
    """

    q: Array
    r: Array
    s: Array
    gain: Array | None
    """A stabilizing gain for step 0, if one is known."""
    a: Array | None
    """With `b`, a nominal model, if one is known."""
    b: Array | None
    u_min: Array
    u_max: Array
    f_u: Array
    b_u: Array
    x_min: Array
    x_max: Array
    steps: int
    """The length of a run, or of an episode."""
    seeds: tuple[int, ...]
    """A seed for each of the controller's runs."""

    @property
    def seed(self) -> int:
        """The seed of the controller's first or only run."""
        return self.seeds[0]

    @property
    def run_count(self) -> int:
        """The number of rows that a batched controller gets; 1 for a plain one."""
        return len(self.seeds)

    @property
    def state_count(self) -> int:
        """The number of states."""
        return len(self.q)

    @property
    def input_count(self) -> int:
        """The number of inputs."""
        return len(self.r)


def _skip_transition(x: Array, u: Array, x_next: Array) -> None:
    """Stands in for the `observe` of a controller that has none."""


class _Batch:
    """The interface that the simulator calls, with a row for each run, on a batched controller."""

    def __init__(self, controller: Any) -> None:
        self._controller = controller
        self.act: Callable[[Array], Any] = controller.act
        self.observe: Callable[..., Any] = getattr(controller, "observe", _skip_transition)

    def end_episode(self) -> bool:
        """False asks for a new controller."""
        if not hasattr(self._controller, "end_episode"):
            return False
        self._controller.end_episode()
        return True


class _PerRunBatch:
    """The same interface on a plain controller for each run."""

    def __init__(self, controllers: list[Any], input_count: int) -> None:
        self._runs = [_Batch(controller) for controller in controllers]
        self._input_count = input_count

    def act(self, states: Array) -> Array:
        results = [run.act(x) for run, x in zip(self._runs, states, strict=True)]
        if any(result is None for result in results):
            raise TypeError("`act(x)` must return the input, not None")
        inputs = to_float_array("act(x)", results)
        if inputs[0].size != self._input_count:
            message = f"`act(x)` has shape {inputs[0].shape}, expected ({self._input_count},)"
            raise ProblemError(message, "act(x)")
        return inputs.reshape(len(states), self._input_count)

    def observe(self, states: Array, inputs: Array, next_states: Array) -> None:
        for run, x, u, x_next in zip(self._runs, states, inputs, next_states, strict=True):
            run.observe(x, u, x_next)

    def end_episode(self) -> bool:
        return all(run.end_episode() for run in self._runs)


class CustomControllers:
    """Replaces the Python controllers of a list by entries that a problem file can hold."""

    def __init__(self, controllers: Sequence[ControllerEntry]) -> None:
        if isinstance(controllers, str | Mapping) or callable(controllers):
            controllers = [controllers]
        self.entries: list[Any] = list(controllers)
        self.factories: dict[int, tuple[Callable[..., Any], dict[str, Any]]] = {}
        names: dict[int, str] = {}
        for index, entry in enumerate(self.entries):
            keys = dict(entry) if isinstance(entry, Mapping) else {"kind": entry}
            factory = keys.pop("kind", None)
            if isinstance(factory, Controller) or factory in Controller.__subclasses__():
                raise TypeError(
                    f"`controllers[{index}]` must be a kind of `list_kinds`, such as "
                    '"adaptive", or a class with `act(x)`, which may wrap this controller'
                )
            if hasattr(factory, "act") and not isinstance(factory, type):
                raise TypeError(
                    f"`controllers[{index}]` is an instance; pass its class, or a function that "
                    "builds a new one from a ControllerConfig"
                )
            if not callable(factory):
                continue
            # A `functools.partial` has the attributes of its `func`.
            target = getattr(factory, "func", factory)
            if "name" not in keys:
                names[index] = getattr(target, "__name__", "python")
            self.entries[index] = {
                **{key: value for key, value in keys.items() if _is_sweep(value)},
                "kind": "python",
                "name": keys.pop("name", None),
                "batched": bool(keys.pop("batched", getattr(target, "batched", False))),
                "factory_index": index,
            }
            self.factories[index] = factory, keys
        name_counts = Counter(names.values())
        for index, name in names.items():
            self.entries[index]["name"] = f"{name} ({index + 1})" if name_counts[name] > 1 else name

    def start_batch(self, entry: Table, fields: Table, seeds: list[int]) -> _Batch | _PerRunBatch:
        """Builds the controllers of a batch of runs. `entry` has a value for each sweep."""
        factory, keys = self.factories[entry["factory_index"]]
        parameters = {key: entry[key] if _is_sweep(value) else value for key, value in keys.items()}

        def build_controller(*seeds: int) -> Any:
            return factory(ControllerConfig(**copy.deepcopy(fields), seeds=seeds), **parameters)

        if entry["batched"]:
            return _Batch(build_controller(*seeds))
        return _PerRunBatch([build_controller(seed) for seed in seeds], len(fields["r"]))


def _is_sweep(value: object) -> bool:
    return isinstance(value, Mapping) and "sweep" in value
