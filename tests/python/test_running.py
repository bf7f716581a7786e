import gc
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import supple
from tests.python.graphs import floats, load

DOUBLE = "g (float[batch,3] x) => (float[batch,3] y, float[batch,3] z) { y = Add(x, x)  z = Neg(x) }"
ENDLESS = """g (int64 trips, float[1] x) => (float[1] y) {
    y = Loop(trips, , x) <body = b (int64 i, bool c, float[1] h) => (bool d, float[1] k) { d = Identity(c)  k = Neg(h) }> }"""
FOREVER = {"trips": 2**62, "x": floats(1)}
X = np.arange(6, dtype=np.float32).reshape(2, 3)


class Exported:
    """Shows an array only through DLPack."""

    def __init__(self, array):
        self.__dlpack__ = array.__dlpack__
        self.__dlpack_device__ = array.__dlpack_device__


def unaligned(array):
    return np.frombuffer(b"x" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


@pytest.mark.parametrize(
    "form",
    [
        np.asfortranarray,
        lambda x: x.astype(">f4"),
        lambda x: np.repeat(x, 2, 1)[:, ::2],
        np.ndarray.tolist,
        Exported,
        unaligned,
    ],
)
def test_takes_an_input_in_any_form(form):
    np.testing.assert_array_equal(load(DOUBLE).run({"x": form(X)})["y"], 2 * X, strict=True)


@pytest.mark.parametrize(
    ("feeds", "message"),
    [
        ({}, 'input "x" is missing'),
        ({"x": X, "w": X}, 'no input "w"; it has "x"'),
        ({"x": X.astype(np.float64)}, "has type float64, but the model needs float32"),
        ({"x": X[0]}, r"has shape \[3\], but the model needs 2 dimensions: \[batch, 3\]"),
        ({"x": X.T}, r"has shape \[3, 2\], but the model needs \[batch, 3\]"),
        ({"x": [[1, 2, 3], [4]]}, "cannot be read as an array"),
        ({"x": np.array([["a", "b", "c"]])}, "has type string"),
        ({"x": None}, "is null"),
        ({0: X}, "must be a str"),
        ([X], "a dict with names"),
    ],
)
def test_explains_a_bad_input_and_stays_usable(feeds, message):
    model = load(DOUBLE)
    with pytest.raises(supple.InputError, match=message):
        model.run(feeds)
    np.testing.assert_array_equal(model.run({"x": X})["z"], -X)


@pytest.mark.parametrize("value", [[1.5], [2**40]])
def test_does_not_bend_a_list_into_an_integer_input(value):
    with pytest.raises(supple.InputError):
        load("g (int32[n] x) => (int32[n] y) { y = Neg(x) }").run({"x": value})


@pytest.mark.parametrize(
    ("node", "a", "b", "message"),
    [
        ("Add", [1, 2], [1, 2, 3], r'Add "y": the shapes \[2\] and \[3\] cannot broadcast'),
        ("Gather", [1, 2], [2], 'Gather "y": index 2 '),
        ("Div", [1, 2], [0], "by zero"),
        ("Reshape", [1, 2], [3], r"\[2\].*\[3\]"),
        ("Expand", [1], [2**40, 2**40], "overflows|too large"),
        ("Expand", [1], [2**40], "out of memory"),
    ],
)
def test_names_the_node_that_fails_and_stays_usable(node, a, b, message):
    model = load(f"g (int64[n] a, int64[m] b) => (int64[k] y) {{ y = {node}(a, b) }}")
    with pytest.raises(supple.RunError, match=message):
        model.run({"a": a, "b": b})
    assert model.run({"a": [7, 7], "b": [2] if node in ("Reshape", "Expand") else [1]})["y"].size > 0


def test_keeps_to_the_memory_limit_also_when_folding():
    gc.collect()
    model = load(
        """g (float[1] x, int64[1] n) => (float[k] y, float[1] total) <int64[1] many = {40000000000}> {
        y = Expand(x, n)  big = ConstantOfShape(many)  total = ReduceSum(big) }""",
        memory_limit=8 << 30,
    )
    with pytest.raises(supple.RunError, match="memory_limit of 8589934592"):
        model.run({"x": floats(1), "n": [3 << 30]}, ["y"])
    assert model.run({"x": floats(1), "n": [2]}, ["y"])["y"].tolist() == [1, 1]


def test_outputs_are_writable_and_outlive_later_runs_and_the_model():
    model = load(DOUBLE)
    first = model.run({"x": X})
    first["y"] += 1
    model.run({"x": 5 * X})
    model.close()
    del model
    gc.collect()
    np.testing.assert_array_equal(first["y"], 2 * X + 1)


def test_gives_only_the_outputs_asked_for_in_their_order():
    model = load(DOUBLE)
    assert list(model.run({"x": X})) == ["y", "z"]
    assert list(model.run({"x": X}, outputs=["z", "y"])) == ["z", "y"]
    with model.trace() as trace:
        assert list(model.run({"x": X}, outputs=["z"])) == ["z"]
    assert not any("Add" in line for line in trace.lines)
    with pytest.raises(supple.InputError, match='no output "w"'):
        model.run({"x": X}, outputs=["w"])


def test_writes_into_a_buffer_even_if_that_is_an_input():
    model = load(DOUBLE)
    buffer, x = np.empty_like(X), X.copy()
    outputs = model.run({"x": x}, into={"y": x, "z": buffer})
    assert outputs["y"] is x and outputs["z"] is buffer
    np.testing.assert_array_equal([x, buffer], [2 * X, -X])
    model.run({"x": X})
    np.testing.assert_array_equal(buffer, -X)


@pytest.mark.parametrize(
    "buffer",
    [
        np.zeros((1, 3), np.float32),
        np.zeros((3, 3), np.float32),
        np.zeros((2, 3)),
        np.zeros((3, 2), np.float32).T,
    ],
)
def test_refuses_a_buffer_that_does_not_match(buffer):
    with pytest.raises(supple.InputError, match="into"):
        load(DOUBLE).run({"x": X}, into={"y": buffer})


def test_stops_at_its_timeout():
    model = load(ENDLESS)
    with pytest.raises(supple.DeadlineError, match="0.02 s"):
        model.run(FOREVER, timeout=0.02)
    assert model.run({"trips": 3, "x": floats(1)}, timeout=60)["y"] == -1


def test_a_context_refuses_a_second_run_and_can_be_cancelled():
    context = load(ENDLESS).context()
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(context.run, FOREVER, timeout=60)
        while not running.running():
            time.sleep(0.001)
        time.sleep(0.2)
        with pytest.raises(supple.RunError, match="in use"):
            context.run({"trips": 0, "x": floats(1)})
        context.cancel()
        with pytest.raises(supple.RunError, match="cancelled"):
            running.result()
    assert context.run({"trips": 100_000, "x": floats(1)})["y"] == 1


def test_stops_at_ctrl_c():
    model = load(ENDLESS)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        model.run(FOREVER, timeout=60)
    signal.signal(signal.SIGINT, previous)
    assert model.run({"trips": 2, "x": floats(1)})["y"] == 1


def test_a_context_outlives_its_closed_model():
    with load(DOUBLE) as model:
        context = model.context()
    with pytest.raises(supple.RunError, match="model is closed"):
        model.run({"x": X})
    with context:
        np.testing.assert_array_equal(context.run({"x": X})["z"], -X)
    with pytest.raises(supple.RunError, match="context is closed"):
        context.run({"x": X})


@pytest.mark.parametrize("device", ["cuda:99", "cuda:", "cuda:-1", "cuda:0x", "gpu", ""])
def test_never_falls_back_to_the_cpu(device):
    assert supple.devices()[0] == "cpu"
    with pytest.raises(supple.DeviceError):
        load(DOUBLE, device=device)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_runs_in_a_forked_child():
    model = load("g (float[n,n] x) => (float[n,n] y) { y = MatMul(x, x) }", threads=2)
    ones = {"x": np.ones((300, 300), np.float32)}
    model.run(ones)
    child = os.fork()
    if child == 0:
        os._exit(0 if (model.run(ones)["y"] == 300).all() else 1)
    assert os.waitpid(child, 0)[1] == 0


def test_empty_output_that_numpy_cannot_hold_is_a_run_error():
    with pytest.raises(supple.RunError):
        load("g (int64[3] s) => (float[a,b,c] y) { y = ConstantOfShape(s) }").run({"s": [2**40, 2**40, 0]})
