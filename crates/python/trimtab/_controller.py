"""What the controller classes share."""

from typing import Any, Self


class Controller:
    """Holds an object of the extension module. A copy never shares it."""

    _native: Any

    def __copy__(self) -> Self:
        duplicate = type(self).__new__(type(self))
        duplicate.__dict__.update(self.__dict__, _native=self._native.copy())
        return duplicate

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self.__copy__()
