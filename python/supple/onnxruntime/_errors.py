"""Supple's errors as ONNX Runtime's.

Which class ONNX Runtime raises depends on the kernel or stage that notices. So each of these is all that it
might be, and a handler written for ONNX Runtime catches it.
"""

import supple
from supple.onnxruntime.capi import onnxruntime_pybind11_state as state


class BadModel(state.InvalidProtobuf, state.InvalidGraph, state.InvalidArgument, state.Fail): ...


class Unsupported(state.NotImplemented, state.InvalidGraph, state.Fail): ...


class FailedRun(state.Fail, state.InvalidArgument, state.RuntimeException): ...


_CLASSES: dict[type[supple.Error], type[Exception]] = {
    supple.ModelError: BadModel,
    supple.UnsupportedError: Unsupported,
    supple.InputError: state.InvalidArgument,
    supple.DeviceError: state.EPFail,
}


def translated(error: supple.Error) -> Exception:
    return _CLASSES.get(type(error), FailedRun)(str(error))
