"""A model pickles as its source and options, and unpickling loads it again."""

import copyreg
import functools
import os
import pickle
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ParamSpec

from supple import _core

_Arguments = ParamSpec("_Arguments")


@dataclass(frozen=True)
class Source:
    """All that loading a model takes. Until then it uses no device."""

    model: str | bytes
    options: dict[str, Any]

    @staticmethod
    def of(model: Any, **options: Any) -> "Source":
        """From a path, bytes or a loaded model, whose own options give way to these."""
        if isinstance(model, _core.Model):
            source, version = vars(model)["_source"]
            if version != _version(source.model):
                raise pickle.PicklingError(f"{source.model} has changed since the model was loaded from it")
            return Source(source.model, source.options | options)
        if isinstance(model, str | os.PathLike):
            return Source(os.path.join(os.getcwd(), os.fsdecode(model)), options)
        return Source(model if isinstance(model, bytes) else bytes(memoryview(model)), options)

    def load(self) -> _core.Model:
        return load(self.model, **self.options)


def _version(model: str | bytes) -> tuple[int, int] | None:
    if isinstance(model, bytes) or not os.path.exists(model):
        return None
    status = os.stat(model)
    return status.st_size, status.st_mtime_ns


def _remembering(function: Callable[_Arguments, _core.Model]) -> Callable[_Arguments, _core.Model]:
    @functools.wraps(function, assigned=("__name__", "__qualname__", "__doc__"))
    def load(*arguments: _Arguments.args, **options: _Arguments.kwargs) -> _core.Model:
        model = function(*arguments, **options)
        source = Source.of(*arguments, **options)
        vars(model)["_source"] = source, _version(source.model)
        return model

    return load


load = _remembering(_core.load)
copyreg.pickle(_core.Model, lambda model: (Source.load, (Source.of(model),)))
