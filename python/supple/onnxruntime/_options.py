"""Options that only tune ONNX Runtime are kept and have no effect. Any other is honoured or refused."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NoReturn

import supple
from supple.onnxruntime._errors import Unsupported
from supple.onnxruntime.capi.onnxruntime_pybind11_state import Fail

_REFUSED_ENTRIES = ("ep.context_enable", "session.model_external_initializers_file_folder_path")


class GraphOptimizationLevel(IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


def _refuse(what: str, advice: str) -> NoReturn:
    raise Unsupported(f"Supple does not support {what}: {advice}")


def _entry(entries: dict[str, str], key: str) -> str:
    if key not in entries:
        raise RuntimeError(f"the options have no entry {key!r}")
    return entries[key]


@dataclass(slots=True, eq=False)
class SessionOptions:
    intra_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    enable_profiling: bool = False
    profile_file_prefix: str = "onnxruntime_profile_"
    optimized_model_filepath: str = ""

    inter_op_num_threads: int = 0
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""

    _entries: dict[str, str] = field(default_factory=dict, init=False)
    _dimensions: dict[str, int] = field(default_factory=dict, init=False)

    def add_session_config_entry(self, key: str, value: str) -> None:
        if key in _REFUSED_ENTRIES and value not in ("", "0"):
            _refuse(key, "it reads a model, and its external data, only from the model's own folder")
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return _entry(self._entries, key)

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        """The size shows in `get_inputs` and `get_outputs`. Other sizes still run."""
        self._dimensions[name] = size

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int) -> None:
        """Supple needs no fixed sizes."""

    def add_initializer(self, *_: object) -> NoReturn:
        _refuse("initializers from outside the model", "list them among its inputs, and feed them")

    add_external_initializers = add_external_initializers_from_files_in_memory = add_initializer

    def register_custom_ops_library(self, path: str) -> NoReturn:
        _refuse("ONNX Runtime's operator libraries", "pass operators= or plugins= to install()")

    def _load_options(self) -> dict[str, Any]:
        if self.optimized_model_filepath:
            _refuse("optimized_model_filepath", "it has no optimised form that is an ONNX file")
        return {
            "threads": max(self.intra_op_num_threads, 0),
            "optimize": self.graph_optimization_level != GraphOptimizationLevel.ORT_DISABLE_ALL,
        }


class RunOptions:
    def __init__(self) -> None:
        self.log_severity_level = -1
        self.log_verbosity_level = 0
        self.logid = ""
        self.only_execute_path_to_fetches = False
        self._entries: dict[str, str] = {}
        self._terminate = False
        self._running: set[supple.Context] = set()
        self._lock = threading.Lock()  # Keeps a late `cancel` from the context's next user.

    @property
    def terminate(self) -> bool:
        """While true, the runs that have these options fail, those under way included."""
        return self._terminate

    @terminate.setter
    def terminate(self, value: bool) -> None:
        self._terminate = bool(value)
        if value and self._running:
            threading.Thread(target=self._cancel, daemon=True).start()

    def add_run_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        return _entry(self._entries, key)

    def add_active_adapter(self, adapter: object) -> NoReturn:
        _refuse("LoRA adapters", "feed the adapter's weights as inputs")

    def _cancel(self) -> None:
        """A context that has not yet begun its run would forget a single `cancel`."""
        while self._terminate and self._running:
            with self._lock:
                for context in self._running:
                    context.cancel()
            time.sleep(0.001)

    @contextmanager
    def _watching(self, context: supple.Context) -> Iterator[None]:
        with self._lock:
            self._running.add(context)
        try:
            if self._terminate:
                raise Fail("the run was stopped, since its terminate flag is set")
            yield
        finally:
            with self._lock:
                self._running.remove(context)
