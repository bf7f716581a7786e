"""`supple.onnxruntime` with CUDAExecutionProvider."""

import numpy as np
import pytest

import supple
import supple.onnxruntime as ort
from tests.python.graphs import floats, parse

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
MODEL = parse("g (float[n] x) => (float[n] y, float[n] z) { y = Add(x, x) z = Neg(x) }").SerializeToString()


@pytest.fixture
def session():
    return ort.InferenceSession(
        MODEL, providers=[(CUDA, {"device_id": 0, "do_copy_in_default_stream": True})]
    )


def on_gpu(*values):
    return ort.OrtValue.ortvalue_from_numpy(floats(*values), "cuda", 0)


def test_cuda_is_listed_first_and_used_only_when_asked_for(session):
    assert ort.get_available_providers() == session.get_providers() == [CUDA, CPU]
    assert ort.get_device() == "GPU" and session.get_provider_options()[CUDA]["device_id"] == "0"
    assert ort.InferenceSession(MODEL).get_providers() == [CPU]


def test_run_gives_arrays_wherever_its_inputs_are(session):
    for x in (floats(1, 2), on_gpu(1, 2)):
        assert [output.tolist() for output in session.run(None, {"x": x})] == [[2, 4], [-1, -2]]
    assert session.run_with_ort_values(["y"], {"x": on_gpu(1)})[0].device_name() == "cuda"


def test_set_providers_moves_a_session_and_its_binding():
    session = ort.InferenceSession(MODEL)
    binding = session.io_binding()
    session.set_providers([CUDA], [{"device_id": 0}])
    binding.bind_ortvalue_input("x", on_gpu(3))
    binding.bind_output("y")
    session.run_with_iobinding(binding)
    assert binding.get_outputs()[0].device_name() == "cpu" and binding.copy_outputs_to_cpu()[0] == 6


def test_raw_pointers_to_the_gpu_are_read_and_written_in_place(session):
    x, y = on_gpu(1, 2), ort.OrtValue.ortvalue_from_shape_and_type([2], np.float32, "cuda")
    binding = session.io_binding()
    binding.bind_input("x", "cuda", 0, np.float32, [2], x.data_ptr())
    binding.bind_output("y", "cuda", 0, np.float32, [2], y.data_ptr())
    binding.bind_output("z", "cuda")
    for update, expected in ((floats(3, 4), [6, 8]), (on_gpu(5, 6), [10, 12])):
        x.update_inplace(update)
        session.run_with_iobinding(binding)
        assert y.numpy().tolist() == expected
    z = binding.get_outputs()[1]
    assert z.device_name() == "cuda" and z.numpy().tolist() == [-5, -6]


def test_an_ort_value_shares_a_dlpack_tensors_memory():
    tensor = supple.to_device(floats(1, 2), "cuda")
    ort.OrtValue.from_dlpack(ort.OrtValue.from_dlpack(tensor)).update_inplace(floats(3, 4))
    assert tensor.numpy().tolist() == [3, 4]


def test_a_gpu_that_is_not_there_is_an_error():
    from supple.onnxruntime.capi.onnxruntime_pybind11_state import EPFail

    with pytest.raises(EPFail):
        ort.InferenceSession(MODEL, providers=[(CUDA, {"device_id": 63})])
