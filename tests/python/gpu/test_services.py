"""What the five services do differently on a GPU. The tests of services/ run on it too."""

import ctypes
import re

import numpy as np
import pytest

import supple
from tests.python.built import BUILD
from tests.python.gpu.emulator import counting
from tests.python.gpu.support import Twins, modes, on_gpu, random
from tests.python.graphs import floats

PLUGIN = BUILD / "tests/python/gpu/libgpu_test_plugin.so"


def around(operator, **options):
    return on_gpu(
        f"g (float[n] x) => (float[n] y) {{ a = Neg(x)  b = local.{operator}(a)  y = Abs(b) }}", **options
    )


def plugin_calls():
    return ctypes.c_int.in_dll(ctypes.CDLL(str(PLUGIN)), "calls").value


@pytest.mark.parametrize(
    ("operator", "calls"), [("Rotate", 5), ("RotateAside", 5), ("RotateReplayed", 2), ("RotateUncaptured", 6)]
)
def test_a_plugin_works_in_stream_order_and_is_replayed_only_if_it_allows(operator, calls):
    model = around(operator, plugins=[PLUGIN])
    before = plugin_calls()
    for first in range(5):
        assert model.run({"x": [first, 7, 8]})["y"].tolist() == [7, 8, first]
    assert plugin_calls() - before == calls
    assert model.run({"x": [1, 2]})["y"].tolist() == [2, 1]
    assert "pinned" not in model.inspect()


def test_a_replayed_plugin_follows_inputs_and_outputs_that_move():
    model = on_gpu(
        "g (float[n] x) => (float[n] y, float[n] z) { y = local.RotateReplayed(x)  z = Neg(y) }",
        plugins=[PLUGIN],
    )
    inputs = [supple.to_device(floats(first, 7, 8), "cuda") for first in range(3)]
    outputs = [model.run({"x": x})["y"] for x in 2 * inputs]
    assert [y.numpy()[2] for y in outputs] == [0, 1, 2, 0, 1, 2]


@pytest.mark.emulated
@pytest.mark.parametrize("declared", [", uint8 v) => (uint8[n] y)", ") => (uint8[n] y) <uint8 v = {9}>"])
def test_an_inline_input_from_the_host_or_a_constant_needs_no_transfer(declared):
    model = on_gpu(f"g (uint8[n] x{declared} {{ y = local.Fill(x, v) }}", plugins=[PLUGIN])
    feeds = {"x": [1, 2, 3]} | ({"v": 9} if len(model.inputs) == 2 else {})
    with counting() as counts:
        assert model.run(feeds)["y"].tolist() == [9, 9, 9]
    assert counts["copies"] <= 2  # The fill, and the output.


def test_a_plugin_gets_a_shape_on_the_device():
    model = on_gpu("g (float[a,b,c] x) => (int64[3] y) { y = local.ShapeOf(x) }", plugins=[PLUGIN])
    for shape in [(2, 1, 3), (4, 5, 0)]:
        assert model.run({"x": random(*shape)})["y"].tolist() == list(shape)


def test_a_python_operator_for_the_gpu_gets_tensors_that_are_there():
    seen = []

    def keep(call, x):
        seen.append((call.stream, x))
        return x

    model = around(
        "Keep", operators={"local::Keep": supple.Operator(keep, devices=["cuda"], wants_call=True)}
    )
    assert [model.run({"x": [x]})["y"] for x in (1, 2)] == [1, 2]
    assert [(stream != 0, x.device, x.numpy()) for stream, x in seen] == [
        (True, "cuda:0", -1),
        (True, "cuda:0", -2),
    ]


def test_inspect_shows_the_transfers_of_a_host_operator_and_the_launches_around_it_are_replayed():
    model = on_gpu(
        "g (float[n] x) => (float[n] y) { a = Neg(x)  s = Softmax(a)  b = local.Twice(s)  t = Softmax(b)  y = Neg(t) }",
        operators={"local::Twice": supple.Operator(lambda x: 2 * x, shapes=lambda x: x)},
    )
    assert re.findall(r"^ *(\w+load) +(\w+)", model.inspect(), re.M) == [
        ("upload", "the"), ("download", "1"), ("upload", "1"), ("download", "the")
    ]  # fmt: skip
    model.run({"x": [1, 1]})
    with model.trace() as trace:
        assert model.run({"x": [2, 2]})["y"].tolist() == [-0.5, -0.5]
    assert modes(trace) == ["replayed", "direct", "direct", "replayed"]


@pytest.mark.emulated
def test_a_condition_on_shapes_does_not_wait_for_the_device():
    model = on_gpu(
        'g (float[n] x) => (int32 y, float[n] s) { s = Softmax(x)  y = ai.supple.Condition<function="size", reads=[0]>(s) }',
        conditions={"size": lambda shape: shape[0]},
    )
    model.run({"x": [1]})
    with counting() as counts:
        assert model.run({"x": [1, 2, 3]})["y"] == 3
    assert counts["copies"] == 2  # The outputs.


def test_the_float_status_names_the_node_at_fault_inside_a_replay():
    twins = Twins(
        "g (float[n,m] x) => (float[n,m] y) { a = Neg(x)  e = Exp(a)  r = Sqrt(x)  s = Add(e, r)  y = Softmax(s) }",
        check_floats=True,
    )
    healthy = np.abs(random(300, 70))
    with twins.gpu.trace() as trace:
        for place, value in [(0, 1), (0, 2), (20000, -100), (5, -1), (slice(None), -1), (7, np.nan), (0, 3)]:
            x = healthy.copy()
            x.reshape(-1)[place] = value
            twins.check(x=x)
            assert repr(twins.gpu.float_status(debug=True)) == repr(twins.cpu.float_status(debug=True))
            assert bool(twins.gpu.float_status(debug=True)) == (value < 0)
            for model in (twins.gpu, twins.cpu):
                model.clear_float_status(debug=True)
    assert modes(trace).count("direct") == 2  # Once as it is screened, and once for blame.


def test_a_scan_of_what_a_kernel_stored_is_shared_by_many_blocks():
    model = on_gpu(
        "g (float[n,2] x) => (float[n,1] y) <int64[1] a = {1}> { y = ReduceSum(x, a) }", check_floats=True
    )
    x = np.ones((40000, 2), np.float32)
    for row in (None, 0, 39999, None):
        changed = x.copy()
        changed[[] if row is None else row] = 3e38
        model.run({"x": changed})
        assert model.float_status().overflow == (row is not None)
        model.clear_float_status()


def test_prefetches_no_more_than_l2_holds():
    model = on_gpu("g (uint8[n] x) => (int64 size) { = ai.supple.Prefetch<offset=3>(x)  size = Size(x) }")
    x = supple.to_device(np.zeros(100 << 20, np.uint8), "cuda")
    with model.trace() as trace:
        model.run({"x": x})
    source, issued, start = re.search(
        rf"^prefetch length={(100 << 20) - 3} source=(\w+) issued=(\d+) .*inputs=\[address=(\w+)",
        "\n".join(trace.lines),
        re.M,
    ).groups()
    assert int(source, 16) == int(start, 16) + 3 and 0 < int(issued) < 100 << 20


def test_a_profile_has_each_kernels_time_on_the_device():
    model = on_gpu("g (float[n,m] x) => (float[n,m] y) { a = Exp(x)  y = Softmax(a) }")
    for _ in range(2):
        model.run({"x": random(50, 50)})
    with model.profile() as profile:
        model.run({"x": random(50, 50)})
    assert {(cost.name, cost.seconds > 0) for cost in profile.kernels} == {("map", True), ("softmax", True)}
