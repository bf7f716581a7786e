import os
import threading
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from typing import Any

import supple
from supple.onnxruntime import _providers
from supple.onnxruntime._binding import IOBinding
from supple.onnxruntime._environment import load_options
from supple.onnxruntime._errors import translated
from supple.onnxruntime._options import RunOptions, SessionOptions
from supple.onnxruntime._providers import Options, Providers
from supple.onnxruntime._signature import ModelMetadata, NodeArg, node_arg
from supple.onnxruntime._value import OrtValue, on_device
from supple.onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument, NoSuchFile


class InferenceSession:
    """A loaded model, which any number of threads may run at once. `model` is the `supple.Model` inside."""

    def __init__(
        self,
        path_or_bytes: str | bytes | os.PathLike[str],
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        provider_options: Sequence[Options] | None = None,
        **tuning: Any,
    ) -> None:
        self._source = path_or_bytes if isinstance(path_or_bytes, bytes) else os.fspath(path_or_bytes)
        self._model_path = self._source if isinstance(self._source, str) else None
        self._model_bytes = self._source if isinstance(self._source, bytes) else None
        self._sess_options = sess_options or SessionOptions()
        self.set_providers(providers, provider_options)
        sizes = self._sess_options._dimensions
        self._inputs = [node_arg(info, sizes) for info in self.model.inputs]
        self._outputs = [node_arg(info, sizes) for info in self.model.outputs]
        self._initializers = [node_arg(info, sizes) for info in self.model.optional_inputs]
        self._output_names = [output.name for output in self._outputs]
        self._metadata = ModelMetadata(self.model.metadata, self._source)

    def set_providers(
        self, providers: Providers | None = None, provider_options: Sequence[Options] | None = None
    ) -> None:
        """Loads the model again, on the first of these that works here."""
        chosen = _providers.choose(providers, provider_options)
        device, stream = _providers.placement(chosen)
        options: dict[str, Any] = {"device": device} | self._sess_options._load_options() | load_options
        try:
            self.model = supple.load(self._source, **options)
        except supple.Error as error:
            is_missing = self._model_path is not None and not os.path.exists(self._model_path)
            raise (NoSuchFile(str(error)) if is_missing else translated(error)) from error
        self._providers, self._stream = chosen, stream
        self._idle_contexts: list[supple.Context] = []
        self._profile = self.model.profile() if self._sess_options.enable_profiling else None

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        if OrtValue in map(type, input_feed.values()):
            outputs = self.run_with_ort_values(output_names, input_feed, run_options)
            return [on_device(output._value, "cpu") for output in outputs]
        return self._run(output_names, input_feed, run_options)

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        """The outputs stay on the GPU if an input is there."""
        feeds = {
            name: value._value if isinstance(value, OrtValue) else value
            for name, value in input_dict_ort_values.items()
        }
        return [OrtValue(output) for output in self._run(output_names, feeds, run_options)]

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], object],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Another thread calls `callback(outputs, user_data, error)`; the error is empty on success."""
        feeds = dict(input_feed)

        def work() -> None:
            try:
                outputs, message = self.run(output_names, feeds, run_options), ""
            except Exception as error:
                outputs, message = [], str(error)
            callback(outputs, user_data, message)

        threading.Thread(target=work).start()

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: RunOptions | None = None) -> None:
        names = list(iobinding._outputs)
        if not names:
            raise RuntimeError("no output is bound")
        try:
            results = self._run(names, iobinding._inputs, run_options, iobinding._buffers)
        except (Fail, InvalidArgument, ValueError) as error:
            raise RuntimeError(str(error)) from error
        iobinding._keep(dict(zip(names, results, strict=True)))

    def get_inputs(self) -> list[NodeArg]:
        return self._inputs

    def get_outputs(self) -> list[NodeArg]:
        return self._outputs

    def get_overridable_initializers(self) -> list[NodeArg]:
        return self._initializers

    def get_modelmeta(self) -> ModelMetadata:
        return self._metadata

    def get_session_options(self) -> SessionOptions:
        return self._sess_options

    def get_providers(self) -> list[str]:
        return list(self._providers)

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return self._providers

    def end_profiling(self) -> str:
        """Writes a Chrome trace of the runs so far, if `enable_profiling` was set, and gives its path."""
        profile, self._profile = self._profile, None
        if profile is None:
            return ""
        profile.stop()
        path = f"{self._sess_options.profile_file_prefix}_{datetime.now():%Y-%m-%d_%H-%M-%S_%f}.json"
        profile.save(path)
        return path

    def disable_fallback(self) -> None:
        """A session never moves to another provider by itself."""

    enable_fallback = disable_fallback

    def _run(
        self,
        names: Sequence[str] | None,
        feeds: Mapping[str, Any],
        options: RunOptions | None,
        into: Mapping[str, Any] | None = None,
    ) -> list[Any]:
        asked = list(dict.fromkeys(names)) if names else None
        try:
            if options is None:
                results = self.model.run(feeds, asked, into, None, self._stream)
            else:
                results = self._run_stoppably(options, feeds, asked, into)
        except supple.Error as error:
            required = (arg.name for arg in self._inputs if not arg.type.startswith("optional"))
            if missing := [name for name in required if name not in feeds]:
                message = f"the inputs {missing} are required, but only {list(feeds)} are fed"
                raise ValueError(message) from error
            raise translated(error) from error
        return [results[name] for name in names or self._output_names]

    def _run_stoppably(
        self,
        options: RunOptions,
        feeds: Mapping[str, Any],
        names: list[str] | None,
        into: Mapping[str, Any] | None,
    ) -> dict[str, Any]:
        idle = self._idle_contexts
        try:
            context = idle.pop()
        except IndexError:
            context = self.model.context()
        try:
            with options._watching(context):
                return context.run(feeds, names, into, None, self._stream)
        finally:
            idle.append(context)
