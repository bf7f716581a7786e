"""Tensors on the GPU, in and out through DLPack."""

import ctypes
import gc

import numpy as np
import pytest

import supple
from tests.python.built import BUILD
from tests.python.gpu.emulator import counting
from tests.python.gpu.support import in_new_process, on_gpu, random
from tests.python.graphs import load
from tools import models

SUM = "g (float[n,m] a, float[n,m] b) => (float[n,m] y, float[n,m] z) { y = Add(a, b)  z = Neg(a) }"
A, B = random(3, 4), random(3, 4, seed=1)


class Header(ctypes.Structure):
    """DLPack's DLTensor."""

    _fields_ = [
        ("data", ctypes.c_uint64),
        ("device", ctypes.c_int32 * 2),
        ("rank", ctypes.c_int32),
        ("dtype", ctypes.c_uint8 * 4),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("offset", ctypes.c_uint64),
    ]


def header_of(capsule):
    get = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    return Header.from_address(get(capsule, b"dltensor"))


class Foreign:
    """Another library's tensor: `view`, which is one of the host's array `base`, over a copy of that on the GPU."""

    def __init__(self, base, view=None):
        self.base, self.view = base, base if view is None else view
        self.tensor = supple.to_device(base, "cuda")
        self.streams = []

    def __dlpack_device__(self):
        return self.tensor.__dlpack_device__()

    def __dlpack__(self, stream=None):
        self.streams.append(stream)
        capsule = self.tensor.__dlpack__()
        header = header_of(capsule)
        header.offset = self.view.ctypes.data - self.base.ctypes.data
        for axis, (size, stride) in enumerate(zip(self.view.shape, self.view.strides, strict=True)):
            header.shape[axis], header.strides[axis] = size, stride // self.view.itemsize
        return capsule


class Managed(ctypes.Structure):
    """DLPack's DLManagedTensorVersioned."""

    RELEASE = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
    _fields_ = [
        ("version", ctypes.c_uint32 * 2),
        ("manager", ctypes.c_void_p),
        ("release", RELEASE),
        ("flags", ctypes.c_uint64),
        ("header", Header),
    ]


class ExchangeApi(ctypes.Structure):
    EXPORT = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.POINTER(ctypes.POINTER(Managed)))
    STREAM = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_int, ctypes.c_int32, ctypes.POINTER(ctypes.c_void_p))
    _fields_ = [
        ("version", ctypes.c_uint32 * 2),
        ("before", ctypes.c_void_p * 2),
        ("export", EXPORT),
        ("between", ctypes.c_void_p * 2),
        ("stream", STREAM),
    ]


@pytest.mark.parametrize(("library_stream", "slow_calls"), [(None, []), (64, [1])])
def test_dlpacks_c_functions_are_used_while_their_library_is_on_the_callers_stream(
    library_stream, slow_calls
):
    released = []

    def export(tensor, result):
        tensor.capsule = tensor.tensor.__dlpack__()
        tensor.managed = Managed((1, 2), None, Managed.RELEASE(released.append), 0, header_of(tensor.capsule))
        result[0] = ctypes.pointer(tensor.managed)
        return 0

    def stream(kind, device, result):
        result[0] = library_stream
        return 0

    api = ExchangeApi((1, 2), export=ExchangeApi.EXPORT(export), stream=ExchangeApi.STREAM(stream))
    wrap = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)(
        ("PyCapsule_New", ctypes.pythonapi)
    )

    class Quick(Foreign):
        __dlpack_c_exchange_api__ = wrap(ctypes.addressof(api), b"dlpack_exchange_api", None)

    a = Quick(A)
    np.testing.assert_array_equal(on_gpu(SUM).run({"a": a, "b": B})["y"].numpy(), A + B)
    assert (a.streams, len(released)) == (slow_calls, 1)


def test_outputs_are_on_the_gpu_if_any_input_is():
    model = on_gpu(SUM)
    assert isinstance(model.run({"a": A, "b": B})["y"], np.ndarray)
    y = model.run({"a": Foreign(A), "b": B})["y"]
    assert (y.device, y.shape, y.dtype) == ("cuda:0", (3, 4), np.float32)
    np.testing.assert_array_equal(y.numpy(), A + B)
    np.testing.assert_array_equal(model.run({"a": y, "b": y})["z"].numpy(), -(A + B))


def test_dlpack_describes_an_output_and_keeps_it_alive():
    y = on_gpu(SUM).run({"a": Foreign(A), "b": B})["y"]
    capsule = y.__dlpack__(stream=1, max_version=(1, 0))
    del y
    gc.collect()
    header = header_of(capsule)
    assert (list(header.device), header.shape[:2], header.strides[:2]) == ([2, 0], [3, 4], [4, 1])
    assert list(header.dtype) == [2, 32, 1, 0]

    class Holder:
        def __dlpack_device__(self):
            return 2, 0

        def __dlpack__(self, stream):
            return capsule

    on_gpu(SUM).run({"a": B, "b": B})
    np.testing.assert_array_equal(supple.to_device(Holder(), "cpu"), A + B)


@pytest.mark.emulated
def test_contiguous_tensors_are_not_copied():
    model = on_gpu(SUM)
    feeds = {"a": Foreign(A), "b": Foreign(B)}
    model.run({"a": A, "b": B})
    with counting() as counts:
        model.run(feeds)
    assert counts["copies"] == 0
    assert feeds["a"].streams == [1]


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x.T,
        lambda x: x[::-1, 1:],
        lambda x: x[1:],
        lambda x: x[:0],
        lambda x: np.broadcast_to(x[1], (3, 4)),
    ],
)
def test_takes_views_at_any_strides_and_offsets(view):
    base = random(3, 4)
    z = on_gpu(SUM).run({"a": Foreign(base, view(base)), "b": view(base)})["z"]
    np.testing.assert_array_equal(z.numpy(), -view(base), strict=True)


@pytest.mark.parametrize("dtype", ["float16", "float64", "bool", "int8", "uint16", "int64"])
def test_types_pass_both_ways(dtype):
    x = np.arange(6).reshape(2, 3).astype(dtype)
    np.testing.assert_array_equal(supple.to_device(Foreign(x), "cpu"), x, strict=True)


def test_writes_into_buffers_on_either_side_and_over_an_input():
    a, z = Foreign(A), np.zeros_like(A)
    outputs = on_gpu(SUM).run({"a": a, "b": B}, into={"y": a, "z": z})
    assert outputs["y"] is a and outputs["z"] is z
    np.testing.assert_array_equal(a.tensor.numpy(), A + B)
    np.testing.assert_array_equal(z, -A)
    with pytest.raises(supple.InputError, match="contiguous"):
        on_gpu(SUM).run({"a": A.T, "b": B.T}, into={"y": Foreign(A, A.T)})


def test_a_model_on_the_cpu_refuses_them():
    model = load(SUM, device="cpu")
    with pytest.raises(supple.InputError, match='"a" is on cuda:0, but the model runs on cpu'):
        model.run({"a": Foreign(A), "b": B})
    with pytest.raises(supple.InputError, match='"y" is on cuda:0'):
        model.run({"a": A, "b": B}, into={"y": Foreign(A)})


def test_state_is_set_from_the_gpu_and_is_a_copy():
    context = on_gpu(SUM).context(carry={"y": "a"})
    start = Foreign(A)
    context.state["a"] = start
    for _ in range(3):
        context.run({"b": B})
    np.testing.assert_allclose(context.state["a"], A + 3 * B, atol=1e-6)
    np.testing.assert_array_equal(start.tensor.numpy(), A)


def test_a_run_follows_the_work_on_the_callers_stream():
    model = on_gpu(SUM)
    a, source = Foreign(np.zeros_like(A)), Foreign(A)
    addresses = [
        ctypes.c_uint64(header_of(capsule).data) for capsule in (a.__dlpack__(), source.__dlpack__())
    ]
    driver, context, stream = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), ctypes.c_void_p()
    assert (
        driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == driver.cuCtxPushCurrent_v2(context) == 0
    )
    assert driver.cuStreamCreate(ctypes.byref(stream), 1) == 0
    assert driver.cuMemcpyDtoDAsync_v2(*addresses, ctypes.c_size_t(A.nbytes), stream) == 0
    assert driver.cuCtxPopCurrent_v2(ctypes.byref(context)) == 0

    z = model.run({"a": a, "b": B}, stream=stream.value)["z"]

    np.testing.assert_array_equal(z.numpy(), -A)
    assert a.streams[-1] == stream.value
    assert driver.cuCtxGetCurrent(ctypes.byref(context)) == 0 and not context.value


@pytest.mark.hardware
def test_pytorch_tensors_pass_with_no_copy_and_in_order():
    code = f"""
        import torch
        from tests.python.gpu.support import on_gpu

        model = on_gpu({SUM!r})
        with torch.cuda.stream(torch.cuda.Stream()):
            a = torch.zeros(3, 4, device="cuda")
            torch.cuda._sleep(100_000_000)
            a += 2
            y = model.run({{"a": a, "b": a.T.contiguous().T}})["y"]
            print(torch.from_dlpack(y).eq(4).all().item(), torch.from_dlpack(y).data_ptr() == torch.from_dlpack(y).data_ptr())"""
    assert in_new_process(code, models.export_python(), PYTHONPATH=BUILD / "python") == "True True\n"
