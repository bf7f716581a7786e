import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Final, Literal, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray
from typing_extensions import Self

from supple._operators import Operator
from supple._state import State

__version__: str

_Arrays: TypeAlias = dict[str, NDArray[Any] | Any]  # Or a list, a dict or None, if the model says so.
_Path: TypeAlias = str | os.PathLike[str]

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
    def dtype(self) -> np.dtype[Any] | None:
        """That of objects for strings, sequences and maps."""
    @property
    def type(self) -> str:
        """In full: "float32", "string", "sequence(map(int64, float32))", "optional(int64)"."""
    @property
    def shape(self) -> tuple[int | str | None, ...] | None: ...

class FloatStatus:
    """What has gone wrong since it was cleared; true if anything has."""

    overflow: Final[bool]
    invalid: Final[bool]
    divide_by_zero: Final[bool]
    node: Final[str | None]
    """In the debug status: the first node at fault, or the input or weight that held a NaN."""
    label: Final[str | None]
    """The same with its operator, "input" or "weight" before it."""
    def __bool__(self) -> bool: ...

class Subscription:
    """Watches every run of a model until it is stopped."""

    def stop(self) -> None: ...
    def __enter__(self) -> Self: ...
    def __exit__(self, *error: object) -> None: ...

class Trace(Subscription):
    @property
    def lines(self) -> list[str]: ...

class Dump(Subscription):
    @property
    def files(self) -> list[Path]: ...

class Cost:
    """What some launches cost together."""

    name: Final[str]
    details: Final[str]
    calls: Final[int]
    seconds: Final[float]
    bytes: Final[float]
    operations: Final[float]

class Profile(Subscription):
    """Each list has the costliest first. A fused launch counts in full for each of its nodes."""

    kernels: Final[list[Cost]]
    launches: Final[list[Cost]]
    nodes: Final[list[Cost]]
    seconds: Final[float]
    peak_bytes: Final[int]
    table: Final[str]
    def chrome_trace(self) -> str:
        """JSON that Perfetto opens."""
    def save(self, path: _Path) -> None:
        """Writes `chrome_trace()`."""

class Node:
    """A node of the model, as a custom operator sees it."""

    name: Final[str]
    domain: Final[str]
    op_type: Final[str]
    opset: Final[int]
    attributes: Final[dict[str, Any]]
    output_dtypes: Final[list[np.dtype[Any] | None]]
    serialized: Final[bytes]

class Call:
    """One launch of a custom operator."""

    node: Final[Node]
    context_id: Final[int]
    step: Final[int]
    stream: Final[int]

class _Rule:
    node: Final[Node]
    input_count: Final[int]
    def input_type(self, index: int, /) -> np.dtype[Any] | None: ...
    def input_shape(self, index: int, /) -> list[int]: ...
    def input_values(self, index: int, /) -> list[int]: ...
    def constant(self, value: int, /) -> int: ...
    def compute(self, operation: int, a: int, b: int, /) -> int: ...
    def fixed(self, size: int, /) -> int | None: ...
    def specialize(self, size: int, /) -> int: ...
    def set_exact(self, index: int, dtype: DTypeLike, shape: list[int], /) -> None: ...
    def set_bounded(self, index: int, dtype: DTypeLike, shape: list[int], /) -> None: ...
    def set_unbounded(self, index: int, dtype: DTypeLike, rank: int, /) -> None: ...

class GpuTensor:
    """A complete tensor in a GPU's memory. `torch.from_dlpack` and the like take it with no copy."""

    @property
    def dtype(self) -> np.dtype[Any]: ...
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def device(self) -> str: ...
    def numpy(self) -> NDArray[Any]:
        """A copy on the host."""
    def __dlpack__(self, **options: Any) -> Any: ...
    def __dlpack_device__(self) -> tuple[int, int]: ...
    @property
    def _address(self) -> int: ...
    def _assign(self, value: Any, /) -> None: ...

def to_device(tensor: Any, device: str) -> Any:
    """A copy on one of `devices()`: an array on the CPU, and otherwise a `GpuTensor`."""

def _view_memory(address: int, like: NDArray[Any], shape: Sequence[int], gpu: int | None) -> Any: ...
def _view_gpu_tensor(value: Any, /) -> GpuTensor | None: ...

class Context:
    """One caller's plans, workspace and carried state."""

    def run(
        self,
        feeds: Mapping[str, Any],
        outputs: Sequence[str] | None = None,
        into: Mapping[str, Any] | None = None,
        timeout: float | None = None,
        stream: Any = None,
    ) -> _Arrays:
        """As `Model.run`. A carried input is fed once, and a carried output is returned only if named."""
    @property
    def state(self) -> State: ...
    def select(self, rows: Sequence[int]) -> None:
        """Keeps these rows of each state's first axis, as beam search needs."""
    def copy(self) -> Context: ...
    def float_status(self, debug: bool = False) -> FloatStatus: ...
    def clear_float_status(self, debug: bool = False) -> None: ...
    def reset(self) -> None: ...
    def cancel(self) -> None:
        """Stops the run under way, from any thread."""
    def close(self) -> None: ...
    def __enter__(self) -> Self: ...
    def __exit__(self, *error: object) -> None: ...
    def _state_names(self) -> list[str]: ...
    def _get_state(self, name: str, /) -> NDArray[Any]: ...
    def _set_state(self, values: Mapping[str, Any], /) -> None: ...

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
        into: Mapping[str, Any] | None = None,
        timeout: float | None = None,
        stream: Any = None,
    ) -> _Arrays:
        """Runs on arrays, lists or DLPack tensors. Gives the `outputs`, by default all, by name.

        If any input is on a GPU, the run follows the work on `stream`, and the outputs are `GpuTensor`s.
        """
    def context(self, carry: Mapping[str, str] | None = None) -> Context:
        """`carry` maps each output to the input that it becomes; `*` matches alike on both sides."""
    def float_status(self, debug: bool = False) -> FloatStatus: ...
    def clear_float_status(self, debug: bool = False) -> None: ...
    @property
    def repairs(self) -> list[str]:
        """The names of the nodes that overflows have moved to float32."""
    def trace(self) -> Trace: ...
    def profile(self) -> Profile: ...
    def dump(self, pattern: str, directory: _Path) -> Dump:
        """Writes the inputs and outputs of the nodes whose name or operator matches, as .npy files."""
    def watch(self, pattern: str, show: Callable[[str, list[Any], list[Any]], object]) -> Subscription:
        """Calls `show(name, inputs, outputs)` for those nodes instead."""
    def statistics(self) -> dict[str, float]: ...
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
    model: _Path | bytes,
    *,
    device: str = "cpu",
    threads: int | None = None,
    optimize: bool = True,
    prefetch: bool = True,
    precision: Literal["float32", "float16", "bfloat16"] | None = None,
    skip_padding: bool = False,
    last_position: Sequence[str] | None = None,
    check_floats: bool | None = None,
    seed: int | None = None,
    memory_limit: int | None = None,
    failure_dump: _Path | None = None,
    plugins: Sequence[_Path] | None = None,
    operators: Mapping[str, Callable[..., Any] | Operator] | None = None,
    conditions: Mapping[str, Callable[..., Any]] | None = None,
    fallback: Literal["reference", "onnxruntime"] | None = None,
) -> Model:
    """Loads an ONNX file. Once this returns, the file is no longer needed."""

def devices() -> list[str]:
    """The devices that work here."""
