from collections.abc import Iterator, Mapping
from typing import Any

from numpy.typing import ArrayLike, NDArray

from supple._core import Context


class State(Mapping[str, NDArray[Any]]):
    """A context's carried inputs, by name. Reading and setting both copy."""

    def __init__(self, context: Context) -> None:
        self._context = context

    def __getitem__(self, name: str) -> NDArray[Any]:
        if name not in self:
            raise KeyError(f"{name!r} is not carried, or has not been fed yet")
        return self._context._get_state(name)

    def __setitem__(self, name: str, value: ArrayLike) -> None:
        self._context._set_state({name: value})

    def __contains__(self, name: object) -> bool:
        return name in self._context._state_names()

    def __iter__(self) -> Iterator[str]:
        return iter(self._context._state_names())

    def __len__(self) -> int:
        return len(self._context._state_names())
