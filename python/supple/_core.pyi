import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeAlias, TypedDict

import numpy as np
from numpy.typing import NDArray
from typing_extensions import Self

from supple._state import State

__version__: str

_Arrays: TypeAlias = dict[str, NDArray[Any]]

class Error(Exception):
    """The base of Supple's errors. A model stays usable after any of them."""

class ModelError(Error):
    """The file is not a valid ONNX model."""

class UnsupportedError(Error):
    """The model needs something that Supple lacks."""

class InputError(Error):
    """An input or an option does not fit the model."""

class RunError(Error):
    """A run could not finish."""

class DeadlineError(Error):
    """A run passed its timeout."""

class DeviceError(Error):
    """The device is missing or has failed."""

class TensorInfo:
    """An input or output as the file declares it."""

    @property
    def name(self) -> str: ...
    @property
    def dtype(self) -> np.dtype[Any] | None: ...
    @property
    def shape(self) -> tuple[int | str | None, ...] | None: ...

class Trace:
    """Records every run of a model until it is stopped."""

    @property
    def lines(self) -> list[str]: ...
    def stop(self) -> None: ...
    def __enter__(self) -> Self: ...
    def __exit__(self, *error: object) -> None: ...

class Profile:
    """Times every kernel of a model until it is stopped."""

    @property
    def table(self) -> str: ...
    def stop(self) -> None: ...
    def __enter__(self) -> Self: ...
    def __exit__(self, *error: object) -> None: ...

class Context:
    """One caller's plans, workspace and carried state."""

    def run(
        self,
        feeds: Mapping[str, Any],
        outputs: Sequence[str] | None = None,
        into: Mapping[str, NDArray[Any]] | None = None,
        timeout: float | None = None,
    ) -> _Arrays:
        """As `Model.run`. A carried input is fed once, and a carried output is returned only if named."""
    @property
    def state(self) -> State: ...
    def select(self, rows: Sequence[int]) -> None:
        """Keeps these rows of each state's first axis, as beam search needs."""
    def copy(self) -> Context: ...
    def reset(self) -> None: ...
    def cancel(self) -> None:
        """Stops the run under way, from any thread."""
    def close(self) -> None: ...
    def __enter__(self) -> Self: ...
    def __exit__(self, *error: object) -> None: ...
    def _state_names(self) -> list[str]: ...
    def _get_state(self, name: str, /) -> NDArray[Any]: ...
    def _set_state(self, values: Mapping[str, Any], /) -> None: ...

class _Statistics(TypedDict):
    variants_lowered: int
    plans_built: int
    launches_planned: int
    planning_seconds: float

class Model:
    """A loaded model, which any number of threads may use at once."""

    @property
    def inputs(self) -> list[TensorInfo]: ...
    @property
    def optional_inputs(self) -> list[TensorInfo]:
        """The inputs that have an initializer, which feeding them overrides."""
    @property
    def outputs(self) -> list[TensorInfo]: ...
    @property
    def metadata(self) -> dict[str, str]: ...
    def run(
        self,
        feeds: Mapping[str, Any],
        outputs: Sequence[str] | None = None,
        into: Mapping[str, NDArray[Any]] | None = None,
        timeout: float | None = None,
    ) -> _Arrays:
        """Runs on arrays, lists or DLPack tensors. Gives the `outputs`, by default all, by name."""
    def context(self, carry: Mapping[str, str] | None = None) -> Context:
        """`carry` maps each output to the input that it becomes; `*` matches alike on both sides."""
    def trace(self) -> Trace: ...
    def profile(self) -> Profile: ...
    def statistics(self) -> _Statistics: ...
    def inspect(
        self,
        stage: Literal["imported", "optimized", "program"] = "program",
        dot: bool = False,
        feeds: Mapping[str, Any] | None = None,
    ) -> str:
        """What a stage makes of the model: at load, or for inputs like `feeds`."""
    def close(self) -> None: ...
    def __enter__(self) -> Self: ...
    def __exit__(self, *error: object) -> None: ...

def load(
    model: str | os.PathLike[str] | bytes,
    *,
    device: str = "cpu",
    threads: int | None = None,
    optimize: bool = True,
    memory_limit: int | None = None,
) -> Model:
    """Loads an ONNX file. Once this returns, the file is no longer needed."""

def devices() -> list[str]:
    """The devices that work here."""
