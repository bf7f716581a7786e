"""`supple.onnxruntime`. A test that takes `ort` runs on the real package too, which shows it to be right."""

import importlib
import json
import os
import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest

import supple
import supple.onnxruntime
from tests.python.graphs import floats, parse

pytestmark = pytest.mark.cpu_only

SCALE = """<producer_name: "maker", domain: "org.example", model_version: 3, doc_string: "Scales.", metadata_props: ["labels": "a,b"]>
scale (float[batch, 2] x, int64 times, float[2] bias) => (float[batch, 2] y, int64[2] size) <float[2] bias = {0, 10}> {
    factor = Cast<to = 1>(times)
    scaled = Mul(x, factor)
    y = Add(scaled, bias)
    size = Shape(x)
}"""
ENDLESS = """endless (float[1] x) => (float[1] y) <bool yes = {1}> {
    y = Loop("", yes, x) <body = body (int64 i, bool go, float[1] a) => (bool more, float[1] b) { more = Identity(go) b = Sin(a) }>
}"""
PAGE = Path(__file__).parents[2] / "docs" / "onnxruntime.md"
FEEDS = {"x": floats([1, 2], [3, 4]), "times": np.array(2)}
Y = [[2, 14], [6, 18]]


@pytest.fixture(params=["onnxruntime", "supple.onnxruntime"])
def ort(request, monkeypatch):
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "1")
    return importlib.import_module(request.param)


@pytest.fixture
def errors(ort):
    return importlib.import_module(f"{ort.__name__}.capi.onnxruntime_pybind11_state")


@pytest.fixture
def session(ort):
    return ort.InferenceSession(model(), providers=["CPUExecutionProvider"])


def model(text=SCALE):
    header, _, graph = text.partition(">\n") if text.startswith("<") else ("", "", text)
    proto = parse(graph)
    if header:
        proto.MergeFrom(onnx.parser.parse_model(f"{header}> {proto.graph.name} () => () {{}}"))
    return proto.SerializeToString()


def described(args):
    return [(arg.name, arg.type, arg.shape) for arg in args]


def python(*arguments, **options):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, **options)


def test_outputs_come_in_the_order_asked_for(session):
    for names in (None, []):
        assert [output.tolist() for output in session.run(names, FEEDS)] == [Y, [2, 2]]
    assert [output.tolist() for output in session.run(["size", "y", "size"], FEEDS)] == [[2, 2], Y, [2, 2]]


def test_outputs_are_writable_and_can_be_fed_back(session):
    (y,) = session.run(["y"], FEEDS)
    y[:] = 1
    assert session.run(["y"], FEEDS | {"x": y})[0].tolist() == [[2, 12]] * 2


def test_inputs_may_be_lists_ort_values_or_initializers(ort, session):
    feeds = {"x": [[1.0, 2.0]], "times": ort.OrtValue.ortvalue_from_numpy(np.array(3)), "bias": floats(1, 1)}
    assert session.run(["y"], feeds)[0].tolist() == [[4, 7]]


def test_threads_share_a_session(ort, session):
    options = ort.RunOptions()

    def run(times):
        return session.run(["y"], FEEDS | {"times": np.array(times)}, options if times % 2 else None)[0][0, 0]

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(run, range(200))) == list(range(200))


def test_a_model_loads_from_a_path(ort, tmp_path):
    path = tmp_path / "model.onnx"
    path.write_bytes(model())
    for source in (path, str(path)):
        session = ort.InferenceSession(source)
        assert session._model_path == str(path)
        assert session.get_modelmeta().graph_name == "scale"


def test_a_session_describes_its_model(session):
    assert described(session.get_inputs()) == [
        ("x", "tensor(float)", ["batch", 2]),
        ("times", "tensor(int64)", []),
    ]
    assert described(session.get_outputs()) == [
        ("y", "tensor(float)", ["batch", 2]),
        ("size", "tensor(int64)", [2]),
    ]
    assert described(session.get_overridable_initializers()) == [("bias", "tensor(float)", [2])]
    session.get_inputs()[0].shape[0] = 1
    assert session.get_inputs()[0].shape[0] == "batch"
    meta = session.get_modelmeta()
    assert meta.custom_metadata_map == {"labels": "a,b"}
    assert (meta.producer_name, meta.domain, meta.version, meta.description) == (
        "maker",
        "org.example",
        3,
        "Scales.",
    )


@pytest.mark.parametrize(
    ("declared", "expected"),
    [
        ("double[n]", "tensor(double)"),
        ("float16[n]", "tensor(float16)"),
        ("bfloat16[n]", "tensor(bfloat16)"),
        ("bool[n]", "tensor(bool)"),
        ("string[n]", "tensor(string)"),
        ("seq(uint8[n])", "seq(tensor(uint8))"),
        ("optional(float[n])", "optional(tensor(float))"),
    ],
)
def test_types_have_onnx_runtimes_names(ort, declared, expected):
    session = ort.InferenceSession(model(f"g ({declared} x) => ({declared} y) {{ y = Identity(x) }}"))
    assert session.get_inputs()[0].type == session.get_outputs()[0].type == expected


def test_a_classifier_gives_a_list_of_dicts(ort):
    proto = parse(
        """g (float[n, 2] x) => (seq(map(int64, float[])) y) { y = ai.onnx.ml.ZipMap<classlabels_int64s = [4, 7]>(x) }"""
    )
    proto.opset_import.add(domain="ai.onnx.ml", version=1)
    session = ort.InferenceSession(proto.SerializeToString())
    assert session.get_outputs()[0].type == "seq(map(int64,tensor(float)))"
    assert session.run(None, {"x": floats([0.25, 0.75])}) == [[{4: 0.25, 7: 0.75}]]


def test_options_have_onnx_runtimes_defaults(monkeypatch):
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "1")
    real = importlib.import_module("onnxruntime")
    for kind in ("SessionOptions", "RunOptions"):
        own, expected = getattr(supple.onnxruntime, kind)(), getattr(real, kind)()
        for name in dir(expected):
            if not name.startswith("_") and not callable(value := getattr(expected, name)):
                assert getattr(own, name) == getattr(value, "value", value), name


def test_options_that_only_tune_are_accepted(ort):
    options = ort.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.execution_mode = ort.ExecutionMode.ORT_PARALLEL
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.enable_cpu_mem_arena = False
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.add_free_dimension_override_by_name("batch", 2)
    with pytest.raises(AttributeError):
        options.intra_op_threads = 1
    session = ort.InferenceSession(model(), sess_options=options)
    assert session.get_session_options().get_session_config_entry("session.intra_op.allow_spinning") == "0"
    assert session.get_inputs()[0].shape == [2, 2]
    assert session.run(["y"], FEEDS)[0].tolist() == Y


@pytest.mark.parametrize("ort", ["supple.onnxruntime"], indirect=True)
def test_options_that_cannot_be_honoured_are_refused(ort, errors):
    options = ort.SessionOptions()
    for refused in (
        lambda: options.add_initializer("bias", ort.OrtValue.ortvalue_from_numpy(floats(1, 2))),
        lambda: options.register_custom_ops_library("operators.so"),
        lambda: options.add_session_config_entry("session.model_external_initializers_file_folder_path", "w"),
        lambda: ort.RunOptions().add_active_adapter(None),
        lambda: ort.InferenceSession(model(), ort.SessionOptions(optimized_model_filepath="fast.onnx")),
    ):
        with pytest.raises(errors.NotImplemented, match="Supple does not support"):
            refused()


def test_profiling_writes_a_trace(ort, tmp_path):
    options = ort.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "trace")
    session = ort.InferenceSession(model(), options)
    session.run(None, FEEDS)
    path = session.end_profiling()
    assert path.startswith(options.profile_file_prefix)
    with open(path) as file:
        assert json.load(file)


def test_providers_that_are_missing_are_passed_over_with_a_warning(ort):
    cpu = "CPUExecutionProvider"
    with pytest.warns(UserWarning, match="CoreMLExecutionProvider"):
        session = ort.InferenceSession(model(), providers=[("CoreMLExecutionProvider", {"a": 1}), (cpu, {})])
    assert session.get_providers() == [cpu] and session.get_provider_options() == {cpu: {}}
    session.set_providers([cpu], provider_options=[{}])
    assert session.run(["y"], FEEDS)[0].tolist() == Y
    ort.get_available_providers().clear()
    assert ort.get_available_providers()[-1] == cpu


@pytest.mark.parametrize("ort", ["supple.onnxruntime"], indirect=True)
def test_malformed_providers_are_refused(ort):
    for providers, options in (
        ([3], None),
        (["CPUExecutionProvider"], []),
        (["CPUExecutionProvider"], ["x"]),
    ):
        with pytest.raises(ValueError, match="provider"):
            ort.InferenceSession(model(), None, providers, options)


def test_bad_models_raise_onnx_runtimes_errors(ort, errors, tmp_path):
    with pytest.raises(errors.NoSuchFile):
        ort.InferenceSession(tmp_path / "absent.onnx")
    with pytest.raises(errors.InvalidProtobuf):
        ort.InferenceSession(b"This is no model.")
    with pytest.raises(errors.Fail):
        ort.InferenceSession(model("g (float[1] x) => (float[1] y) { y = local.Unheard(x) }"))
    with pytest.raises(TypeError):
        ort.InferenceSession(3)


def test_bad_runs_raise_onnx_runtimes_errors(ort, errors, session):
    with pytest.raises(ValueError, match="times"):
        session.run(None, {"x": FEEDS["x"]})
    for names, wrong in (
        (["z"], {}),
        (None, {"z": floats(1)}),
        (None, {"x": np.ones((1, 2))}),
        (None, {"x": floats(1)}),
    ):
        with pytest.raises(errors.InvalidArgument):
            session.run(names, FEEDS | wrong)
    pick = ort.InferenceSession(model("g (float[n] x, int64 i) => (float y) { y = Gather(x, i) }"))
    with pytest.raises(errors.InvalidArgument):
        pick.run(None, {"x": floats(1), "i": np.array(5)})
    assert session.run(["y"], FEEDS)[0].tolist() == Y


def test_terminate_stops_runs_until_it_is_cleared(ort, errors, session):
    options = ort.RunOptions()
    threading.Timer(0.05, setattr, (options, "terminate", True)).start()
    with pytest.raises(errors.Fail):
        ort.InferenceSession(model(ENDLESS)).run(None, {"x": floats(1)}, options)
    with pytest.raises(errors.Fail, match="terminate"):
        session.run(None, FEEDS, options)
    options.terminate = False
    assert session.run(["y"], FEEDS, options)[0].tolist() == Y


def test_run_async_calls_back(ort):
    options = ort.SessionOptions()
    options.intra_op_num_threads = 2
    session, heard, done = ort.InferenceSession(model(), options), [], threading.Event()
    session.run_async(
        ["y"], FEEDS, lambda y, *rest: (heard.append((y[0].tolist(), *rest)), done.set()), "mine"
    )
    assert done.wait(30) and heard == [(Y, "mine", "")]


def test_a_binding_reads_and_writes_raw_memory(session):
    x, y = FEEDS["x"].copy(), np.zeros((2, 2), np.float32)
    binding = session.io_binding()
    binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
    binding.bind_cpu_input("times", FEEDS["times"])
    binding.bind_output("size")
    binding.bind_output("y", "cpu", 0, onnx.TensorProto.FLOAT, y.shape, y.ctypes.data)
    binding.synchronize_inputs()
    session.run_with_iobinding(binding)
    binding.synchronize_outputs()
    assert y.tolist() == Y
    copies = binding.copy_outputs_to_cpu()
    x[:] = 0
    session.run_with_iobinding(binding)
    assert y.tolist() == [[0, 10]] * 2
    assert [copy.tolist() for copy in copies] == [[2, 2], Y]
    assert binding.get_outputs()[1].data_ptr() == y.ctypes.data


def test_an_empty_tensor_is_bound_with_a_dummy_pointer(ort, session):
    binding = ort.IOBinding(session)
    binding.bind_input("x", "cpu", 0, np.float32, (0, 2), FEEDS["x"].ctypes.data)
    binding.bind_ortvalue_input("times", ort.OrtValue.ortvalue_from_numpy(FEEDS["times"]))
    binding.bind_output("y")
    session.run_with_iobinding(binding)
    assert binding.get_outputs()[0].shape() == [0, 2]


def test_a_wrong_binding_is_a_runtime_error(ort, session):
    binding = session.io_binding()
    with pytest.raises(RuntimeError):
        binding.bind_cpu_input("z", floats(1))
    for name, array in FEEDS.items():
        binding.bind_cpu_input(name, array)
    binding.bind_ortvalue_output("y", ort.OrtValue.ortvalue_from_shape_and_type([1, 2], np.float32))
    with pytest.raises(RuntimeError):
        session.run_with_iobinding(binding)
    binding.clear_binding_outputs()
    binding.bind_output("y")
    binding.clear_binding_inputs()
    with pytest.raises(RuntimeError):
        session.run_with_iobinding(binding)


def test_memory_that_cannot_be_a_tensor_is_not_bound():
    binding = supple.onnxruntime.InferenceSession(model()).io_binding()
    for dtype, shape, address in ((np.float32, [2], 0), (np.float32, [-1], 64), (object, [1], 64)):
        with pytest.raises(supple.InputError):
            binding.bind_input("x", "cpu", 0, dtype, shape, address)


def test_an_ort_value_shares_its_arrays_memory(ort, session):
    x = floats([0, 0], [0, 0])
    value = ort.OrtValue.ortvalue_from_numpy(x)
    assert (value.shape(), value.data_type(), value.element_type()) == ([2, 2], "tensor(float)", 1)
    assert (value.device_name(), value.data_ptr(), value.tensor_size_in_bytes()) == ("cpu", x.ctypes.data, 16)
    assert value.is_tensor() and value.has_value() and not value.is_tensor_sequence()
    assert ort.OrtValue.from_dlpack(x).data_ptr() == x.ctypes.data
    value.update_inplace(FEEDS["x"])
    assert x.tolist() == FEEDS["x"].tolist()
    times = ort.OrtValue.ortvalue_from_numpy(FEEDS["times"])
    assert session.run_with_ort_values(["y"], {"x": value, "times": times})[0].numpy().tolist() == Y


def test_the_type_helper_gives_numpy_types():
    from supple.onnxruntime.transformers.io_binding_helper import TypeHelper

    names = ["tensor(float)", "tensor(int64)", "tensor(bool)", "tensor(float16)"]
    assert list(map(TypeHelper.ort_type_to_numpy_type, names)) == [np.float32, np.int64, np.bool_, np.float16]
    assert TypeHelper.ort_type_to_onnx_type("tensor(float8e5m2)") == onnx.TensorProto.FLOAT8E5M2


def test_the_alias_answers_every_way_of_looking_for_onnx_runtime(tmp_path):
    (tmp_path / "neighbour.py").write_text("")
    (tmp_path / "script.py").write_text("""
import importlib.metadata, importlib.util, sys, neighbour, onnxruntime, supple.onnxruntime
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidProtobuf
from onnxruntime.transformers.io_binding_helper import TypeHelper
assert __name__ == "__main__" and onnxruntime is supple.onnxruntime and importlib.util.find_spec("onnxruntime")
assert importlib.metadata.version("onnxruntime") == onnxruntime.__version__
assert "Supple" in importlib.metadata.metadata("onnxruntime")["Summary"]
supple.onnxruntime.install()
try:
    onnxruntime.InferenceSession(b"none")
except InvalidProtobuf:
    print(*sys.argv[1:])
    sys.exit(7)
""")
    for program, folder in (([tmp_path / "script.py"], None), (["-m", "script"], tmp_path)):
        result = python("-m", "supple.onnxruntime", *program, "-m", "--help", cwd=folder)
        assert (result.returncode, result.stdout) == (7, "-m --help\n"), result.stderr


def test_the_alias_is_opt_in_and_refuses_to_come_too_late(monkeypatch):
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "1")
    assert importlib.import_module("onnxruntime").__name__ == "onnxruntime"
    with pytest.raises(RuntimeError, match="already imported"):
        supple.onnxruntime.install()


def test_install_gives_every_session_supples_own_options(tmp_path):
    (tmp_path / "model.onnx").write_bytes(model("g (float[1] x) => (float[1] y) { y = local.Twice(x) }"))
    program = """import supple.onnxruntime
supple.onnxruntime.install(operators={"local::Twice": lambda x: 2 * x})
import onnxruntime
print(onnxruntime.InferenceSession("model.onnx").run(None, {"x": [4.0]})[0])"""
    assert python("-c", program, cwd=tmp_path).stdout == "[8.]\n"


def test_the_sample_in_the_docs_runs(tmp_path):
    (tmp_path / "model.onnx").write_bytes(model("g (float[n, 2] x) => (float[n, 2] y) { y = Tanh(x) }"))
    (sample,) = re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)
    result = python("-c", sample, cwd=tmp_path, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""})
    assert "Tanh" in result.stdout, result.stderr
