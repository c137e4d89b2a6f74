"""Control of linear plants that are unknown and may change.

The plant is ``x' = a x + b u + w``, feedback is ``u = -k x``, and costs have no factor 1/2.
Keywords are the keys of Trimtab's problem files. Arguments are anything real that NumPy converts,
and results are arrays. A weight may be a matrix, its diagonal or a multiple of the identity, and a
bound or target may be one number for every entry.
"""

from ._adaptive import Adaptive
from ._comparison import Comparison, ControllerResult, compare, list_kinds, merge
from ._custom import ControllerConfig
from ._equations import compute_average_cost, discretize, dlqr, solve_dare, solve_lyapunov
from ._errors import ProblemError, RiccatiError
from ._identification import Identification, identify
from ._mpc import Mpc
from ._output_controller import OutputController
from ._problem import MpcTrace, Problem
from ._signal import generate_signal
from ._trimtab import VERSION as _VERSION
from ._trimtab import MpcStep, Plan, Step

__version__: str = _VERSION

__all__ = [
    "Adaptive",
    "Comparison",
    "ControllerConfig",
    "ControllerResult",
    "Identification",
    "Mpc",
    "MpcStep",
    "MpcTrace",
    "OutputController",
    "Plan",
    "Problem",
    "ProblemError",
    "RiccatiError",
    "Step",
    "compare",
    "compute_average_cost",
    "discretize",
    "dlqr",
    "generate_signal",
    "identify",
    "list_kinds",
    "merge",
    "solve_dare",
    "solve_lyapunov",
]

# Pickles and tracebacks then hold the public names, which do not depend on the module layout.
for _name in __all__:
    if globals()[_name].__module__ != __name__:
        globals()[_name].__module__ = __name__
