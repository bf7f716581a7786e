"""A model as a stage of a Ray Data job."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

import supple
from supple._pickling import Source
from supple.ray._batching import Arrays, Batcher, Batching, Request
from supple.ray._resources import resources_for

if TYPE_CHECKING:
    from ray.data import Dataset

_ROWS_PER_CALL = 1024  # Enough that rows of like length find each other.


def _column(pieces: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """The rows of all the pieces: as one array if they have one shape, and otherwise as objects."""
    if len({piece.shape[1:] for piece in pieces}) == 1:
        return np.concatenate(pieces)
    return np.fromiter((row for piece in pieces for row in piece), object)


def _typed(name: str, values: Any, dtype: np.dtype[Any]) -> NDArray[Any]:
    """Ray widens Python's numbers to 64 bits, so columns are narrowed wherever only rounding is lost."""
    if dtype.kind == "O":
        return np.asarray(_as_lists(values), object)
    array = np.asarray(values)
    if array.dtype == object:  # Nested lists arrive as arrays of arrays.
        try:
            array = np.array(_as_lists(array))
        except ValueError as error:
            raise supple.InputError(f'a row of the column "{name}" is not rectangular') from error
    if array.dtype == dtype or array.dtype.kind not in "biuf":
        return array
    converted = array.astype(dtype)
    if dtype.kind in "biu" and not np.array_equal(converted, array):
        raise supple.InputError(f'the column "{name}" holds values that {dtype} cannot')
    return converted


def _as_lists(value: Any) -> Any:
    is_nested = isinstance(value, np.ndarray) and value.dtype == object and value.ndim > 0
    return [_as_lists(item) for item in value] if is_nested else value


class Predictor:
    """The callable that each actor makes once."""

    def __init__(self, source: Source, outputs: Sequence[str] | None, batching: Batching | None) -> None:
        model = source.load()
        self._batcher = Batcher(model, batching)
        self._max_rows = batching.max_rows if batching else 1
        self._inputs = {info.name: np.dtype(info.dtype) for info in model.inputs}
        self._outputs = tuple(outputs or (info.name for info in model.outputs))

    def __call__(self, batch: Arrays) -> Arrays:
        if missing := [name for name in self._inputs if name not in batch]:
            raise supple.InputError(
                f"the model needs the columns {missing}, but there are only {list(batch)}"
            )
        requests = [Request(feeds, self._outputs) for feeds in self._pieces(batch)]
        answers = []
        for request, answer in zip(requests, self._batcher.run(requests), strict=True):
            if isinstance(answer, supple.Error):
                raise answer
            for name, array in answer.items():
                if not isinstance(array, np.ndarray) or array.shape[:1] != (request.rows,):
                    raise supple.InputError(f'output "{name}" has no row for each input row; leave it out')
            answers.append(answer)
        return batch | {name: _column([answer[name] for answer in answers]) for name in self._outputs}

    def _pieces(self, batch: Arrays) -> list[Arrays]:
        """Single rows, or whole batches of them once it is clear that they may share a run."""
        count = len(next(iter(batch.values())))
        if any(batch[name].dtype == object for name in self._inputs):
            return [
                {
                    name: _typed(name, batch[name][row], dtype)[np.newaxis]
                    for name, dtype in self._inputs.items()
                }
                for row in range(count)
            ]
        columns = {name: _typed(name, batch[name], dtype) for name, dtype in self._inputs.items()}
        step = self._max_rows if self._batcher.is_checked else 1
        return [
            {name: column[start : start + step] for name, column in columns.items()}
            for start in range(0, count, step)
        ]


def predict(
    dataset: "Dataset",
    model: Any,
    *,
    outputs: Sequence[str] | None = None,
    batching: Batching | None = None,
    workers: int | None = None,
    resources: Mapping[str, Any] | None = None,
    **options: Any,
) -> "Dataset":
    """Adds a column for each of the model's `outputs`. Each input comes from the column of its name.

    `model` is a path, bytes or a `supple.Model`, and `options` are those of `supple.load`. Without `workers`,
    Ray starts as many as it can use. `resources` are Ray's options for each of them.
    """
    from ray.data import ActorPoolStrategy

    source = Source.of(model, **options)
    return dataset.map_batches(
        Predictor,
        fn_constructor_args=(source, outputs, batching),
        batch_size=max(_ROWS_PER_CALL, batching.max_rows if batching else 1),
        batch_format="numpy",
        compute=ActorPoolStrategy(size=workers),
        udf_modifying_row_count=False,
        **resources_for(source, resources),
    )
