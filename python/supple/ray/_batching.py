"""Runs requests together, and gives each the answer that it would have got alone."""

import logging
import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

import supple

Arrays: TypeAlias = dict[str, NDArray[Any]]

_MAX_PADDING = 0.25  # of a batch's real elements; past that, two runs are quicker than one
_FIRST_CHECKS = 4


@dataclass(frozen=True)
class Batching:
    """Declares that the first axis of every input and output holds rows that do not affect each other."""

    max_rows: int = 32
    pad: Mapping[str, Any] = field(default_factory=dict)
    """For each input that may be lengthened, the value to append along its free axes."""
    tolerance: float = 1e-4
    """How far a checked batch may lie from the separate runs, relative to an output's largest magnitude."""

    def __post_init__(self) -> None:
        if self.max_rows < 1 or not self.tolerance >= 0:
            raise supple.InputError(f"max_rows must be positive and tolerance not negative: {self}")


class Request(NamedTuple):
    feeds: Arrays
    outputs: tuple[str, ...]

    @property
    def rows(self) -> int:
        return len(next(iter(self.feeds.values())))


class Batcher:
    """For one thread at a time. Without `batching`, every request runs alone."""

    def __init__(self, model: supple.Model, batching: Batching | None, timeout: float | None = None) -> None:
        self.model = model
        self.is_on = batching is not None
        self._batching = batching or Batching()
        self._timeout = timeout
        self._inputs = {info.name: info.shape or () for info in model.inputs}
        self._outputs = {info.name: info.shape for info in model.outputs}
        self._batches = Counter[bool]()  # By whether they were padded.
        self._free_axes = [
            (name, axis)
            for name, shape in self._inputs.items()
            for axis in range(1, len(shape))
            if not isinstance(shape[axis], int)
        ]
        self._padded_axes = [(name, axis) for name, axis in self._free_axes if name in self._batching.pad]
        self._padded_names = {self._inputs[name][axis] for name, axis in self._padded_axes} - {None}
        # An output can be cut back only if each of its axes is fixed, or has the name of an input's.
        known = {size for shape in self._inputs.values() for size in shape if isinstance(size, str)}
        self._can_be_cut = {
            name
            for name, shape in self._outputs.items()
            if shape and all(isinstance(size, int) or size in known for size in shape[1:])
        }
        if self.is_on:
            self._check_declaration()

    @property
    def is_checked(self) -> bool:
        """Whether rows of one shape have given the same answers together as apart, in every check so far."""
        return self.is_on and self._batches[False] >= _FIRST_CHECKS

    def run(self, requests: Sequence[Request]) -> list[Arrays | supple.Error]:
        """Each request's outputs, or its error."""
        answers: dict[int, Arrays | supple.Error] = {}
        for batch in self._plan(requests):
            answers.update(zip(batch, self._run_batch([requests[index] for index in batch]), strict=True))
        return [answers[index] for index in range(len(requests))]

    def _check_declaration(self) -> None:
        dtypes = {info.name: np.dtype(info.dtype) for info in self.model.inputs}
        for name, value in self._batching.pad.items():
            if name not in dtypes:
                raise supple.InputError(f'pad: the model has no input "{name}"; it has {list(dtypes)}')
            if not _fits(value, dtypes[name]):
                raise supple.InputError(
                    f'pad: "{name}" needs one value of type {dtypes[name]}, not {value!r}'
                )
        for name, shape in self._inputs.items():
            if not shape or isinstance(shape[0], int):
                raise supple.InputError(f'input "{name}" of shape {list(shape)} has no free first axis')
            for axis, size in enumerate(shape):
                if size in self._padded_names and (name, axis) not in self._padded_axes:
                    raise supple.InputError(f'pad: "{size}" is padded, but not as axis {axis} of "{name}"')

    def _kind(self, request: Request) -> Hashable | None:
        """Requests of one kind may share a run. One that is odd in any way has none."""
        feeds = request.feeds
        if not self.is_on or not feeds or feeds.keys() != self._inputs.keys():
            return None
        if any(array.size == 0 or array.ndim != len(self._inputs[name]) for name, array in feeds.items()):
            return None
        if len({len(array) for array in feeds.values()}) > 1:
            return None
        shapes = {name: list(feeds[name].shape) for name in self._inputs}
        sizes = [shapes[name][axis] for name, axis in self._free_axes]
        if self._can_be_cut.issuperset(request.outputs) and self._lengths(feeds) is not None:
            for name, axis in self._padded_axes:
                shapes[name][axis] = -1
        # Padding must not make sizes agree that did not, so their order has to be the same too.
        order = tuple(sorted(set(sizes)).index(size) for size in sizes)
        return request.outputs, order, *((feeds[name].dtype, *shapes[name][1:]) for name in shapes)

    def _lengths(self, feeds: Arrays) -> dict[int | str | None, int] | None:
        """The size of each padded dimension, or nothing if one has two."""
        pairs = {(self._inputs[name][axis], feeds[name].shape[axis]) for name, axis in self._padded_axes}
        named = [pair for pair in pairs if pair[0] is not None]
        return dict(named) if len(named) == len(self._padded_names) else None

    def _plan(self, requests: Sequence[Request]) -> Iterator[list[int]]:
        """Batches of requests that are alike in length, as their indices."""
        kinds = defaultdict(list)
        for index, request in enumerate(requests):
            kinds[self._kind(request)].append(index)
        yield from ([index] for index in kinds.pop(None, []))
        for indices in kinds.values():
            shapes = {i: [requests[i].feeds[name].shape[1:] for name in self._inputs] for i in indices}
            batch: list[int] = []
            rows = real = 0
            widest = shapes[indices[0]]
            for row_size, index in sorted((sum(map(math.prod, shapes[i])), i) for i in indices):
                own = requests[index].rows
                rows, real = rows + own, real + own * row_size
                widest = [tuple(map(max, *pair)) for pair in zip(widest, shapes[index], strict=True)]
                is_wasteful = rows * sum(map(math.prod, widest)) > (1 + _MAX_PADDING) * real
                if not batch or rows > self._batching.max_rows or is_wasteful:
                    if batch:
                        yield batch
                    batch, rows, real, widest = [], own, own * row_size, shapes[index]
                batch.append(index)
            yield batch

    def _run_batch(self, batch: list[Request]) -> Sequence[Arrays | supple.Error]:
        if len(batch) == 1 or not self.is_on:
            return self._run_apart(batch)
        feeds = {name: self._joined(name, batch) for name in self._inputs}
        is_padded = any(request.feeds[n].shape[1:] != feeds[n].shape[1:] for request in batch for n in feeds)
        number = self._batches[is_padded] + 1
        is_due_a_check = number <= _FIRST_CHECKS or number.bit_count() == 1
        if number <= _FIRST_CHECKS and all(_are_equal(request.feeds, batch[0].feeds) for request in batch):
            return self._run_apart(batch)  # Copies of one request would prove nothing.
        try:
            results = self.model.run(feeds, batch[0].outputs, timeout=self._timeout)
        except supple.Error:  # Perhaps only one of them is at fault.
            return self._run_apart(batch)
        self._batches[is_padded] = number
        answers = self._split(results, feeds, batch, is_padded)
        if answers is not None and not is_due_a_check:
            return answers
        apart = self._run_apart(batch)
        if answers is None or not all(map(self._agree, answers, apart)):
            self.is_on = False
            logging.getLogger("supple.ray").warning(
                "%s changed this model's answers, so from now on each request runs alone",
                "Padding" if is_padded else "Batching",
            )
        return apart

    def _run_apart(self, requests: list[Request]) -> list[Arrays | supple.Error]:
        answers: list[Arrays | supple.Error] = []
        for feeds, outputs in requests:
            try:
                answers.append(self.model.run(feeds, outputs, timeout=self._timeout))
            except supple.Error as error:
                answers.append(error)
        return answers

    def _joined(self, name: str, batch: list[Request]) -> NDArray[Any]:
        arrays = [request.feeds[name] for request in batch]
        shapes = {array.shape[1:] for array in arrays}
        if len(shapes) == 1:
            return np.concatenate(arrays)
        shape = (sum(map(len, arrays)), *map(max, *shapes))
        joined = np.full(shape, self._batching.pad[name], arrays[0].dtype)
        start = 0
        for array in arrays:
            joined[start:][tuple(map(slice, array.shape))] = array
            start += len(array)
        return joined

    def _split(
        self, results: Arrays, feeds: Arrays, batch: list[Request], is_padded: bool
    ) -> list[Arrays] | None:
        """Nothing if an output lacks the rows or the lengths that went in."""
        rows = sum(request.rows for request in batch)
        full = self._lengths(feeds) or {}
        axes = {name: (self._outputs[name] or ())[1:] if is_padded else () for name in results}
        for name, array in results.items():
            if not isinstance(array, np.ndarray) or array.shape[:1] != (rows,):
                return None
            sizes = array.shape[1:] if is_padded else ()
            if len(sizes) != len(axes[name]) or sizes != tuple(map(full.get, axes[name], sizes)):
                return None
        answers = []
        start = 0
        for request in batch:
            own_rows = slice(start, start := start + request.rows)
            lengths = (self._lengths(request.feeds) if is_padded else None) or {}
            cuts = {name: (own_rows, *(slice(lengths.get(axis)) for axis in axes[name])) for name in results}
            answers.append({name: array[cuts[name]] for name, array in results.items()})
        return answers

    def _agree(self, together: Arrays, apart: Arrays | supple.Error) -> bool:
        if isinstance(apart, supple.Error):
            return isinstance(apart, supple.DeadlineError)  # Which says nothing of the answer.
        return all(_are_close(together[name], apart[name], self._batching.tolerance) for name in together)


def _fits(value: Any, dtype: np.dtype[Any]) -> bool:
    if dtype.kind == "O":
        return isinstance(value, str)
    given = np.asarray(value)
    is_number = given.ndim == 0 and given.dtype.kind in "biuf"
    return is_number and (dtype.kind not in "biu" or bool(given.astype(dtype) == given))


def _are_equal(first: Arrays, second: Arrays) -> bool:
    return all(np.array_equal(first[name], second[name]) for name in first)


def _are_close(actual: NDArray[Any], expected: NDArray[Any], tolerance: float) -> bool:
    if actual.shape != expected.shape or expected.dtype.kind in "biuO":
        return np.array_equal(actual, expected)
    wide = expected.astype(np.float64)
    largest = np.abs(wide[np.isfinite(wide)]).max(initial=0)
    return np.allclose(actual.astype(np.float64), wide, rtol=0, atol=tolerance * largest, equal_nan=True)
