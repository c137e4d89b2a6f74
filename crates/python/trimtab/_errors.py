"""The package's exceptions."""


class ProblemError(ValueError):
    """An argument or a file is invalid, or poses a problem that has no solution.

    Attributes:
        key: The argument, or the key of a problem file such as ``"cost.q"``, if one is at fault.
        line: The line of the file, from 1, if there is one.
    """

    def __init__(self, message: str, key: str | None = None, line: int | None = None) -> None:
        super().__init__(message)
        self.key = key
        self.line = line


class RiccatiError(ProblemError):
    """A Riccati or Lyapunov equation has no stabilizing solution."""
