"""The 8-bit floats and the types below a byte, against ml_dtypes."""

import ml_dtypes
import numpy as np
import pytest
from onnx import helper, numpy_helper

import supple
import supple.backend

FLOAT8 = ["float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz"]
FLOATS = [*FLOAT8, "float6_e2m3fn", "float6_e3m2fn", "float4_e2m1fn"]
INTEGERS = ["int4", "uint4", "int2", "uint2"]
NARROW = [*FLOATS, "float8_e8m0fnu", *INTEGERS]

pytestmark = pytest.mark.filterwarnings("ignore:.*encountered in:RuntimeWarning")


def code_of(name):
    return helper.np_dtype_to_tensor_dtype(np.dtype(name))


def every_value(name):
    bits = (ml_dtypes.iinfo if name in INTEGERS else ml_dtypes.finfo)(np.dtype(name)).bits
    return np.arange(2**bits, dtype=np.uint8).view(name)


def run(op_type, *inputs, **attributes):
    node = helper.make_node(op_type, [f"x{i}" for i in range(len(inputs))], ["y"], **attributes)
    return supple.backend.run_node(node, list(inputs))[0]


def assert_same(actual, expected):
    """With the signs of zeros."""
    assert actual.dtype == expected.dtype
    actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    np.testing.assert_array_equal(actual, expected)
    np.testing.assert_array_equal(np.signbit(actual[expected == 0]), np.signbit(expected[expected == 0]))


def around_every_tie(name):
    values = np.unique(every_value(name).astype(np.float32))
    values = values[np.isfinite(values)]
    beyond = 2 * values[-1] - values[-2]
    values = np.r_[-beyond, values, beyond]
    points = np.r_[values, (values[1:] + values[:-1]) / 2, -0.0, 1e-40, 1e30, -1e30, np.inf, -np.inf, np.nan]
    points = points.astype(np.float32)
    return np.r_[points, np.nextafter(points, np.float32(np.inf)), np.nextafter(points, np.float32(-np.inf))]


@pytest.mark.parametrize("wide", ["float32", "float64", "float16", "bool"])
@pytest.mark.parametrize("name", NARROW)
def test_every_value_widens(name, wide):
    x = every_value(name)
    assert_same(run("Cast", x, to=code_of(wide)), x.astype(np.float32).astype(wide))


@pytest.mark.parametrize("saturate", [0, 1])
@pytest.mark.parametrize("name", FLOATS)
def test_floats_round_to_the_nearest_even(name, saturate):
    x = around_every_tie(name)
    limit = float(ml_dtypes.finfo(np.dtype(name)).max) if saturate else np.inf
    assert_same(run("Cast", x, to=code_of(name), saturate=saturate), np.clip(x, -limit, limit).astype(name))


def test_a_double_is_rounded_once():
    x = np.array([1.0625 + 1e-12, 1.1875 - 1e-12])
    assert run("Cast", x, to=code_of("float8_e4m3fn")).astype(float).tolist() == [1.125, 1.125]


@pytest.mark.parametrize("source", ["int8", "int64", "float32", "float16"])
@pytest.mark.parametrize("name", INTEGERS)
def test_integers_wrap_and_floats_out_of_range_become_zero(name, source):
    x = np.arange(-100, 100, 0.5).astype(source)
    assert_same(run("Cast", x, to=code_of(name)), x.astype(name))


@pytest.mark.parametrize(
    ("mode", "expected"), [("up", [1, 2, 2, 2]), ("down", [1, 1, 1, 1]), ("nearest", [1, 1, 2, 2])]
)
def test_an_exponent_rounds_by_its_mode(mode, expected):
    scales = 2.0 ** np.arange(-127, 127)[:, None]
    x = (scales * [1, 1.25, 1.5, 1.75]).astype(np.float32)
    y = run("Cast", x, to=code_of("float8_e8m0fnu"), round_mode=mode)
    np.testing.assert_array_equal(y.astype(np.float64), scales * expected)


def test_an_exponent_out_of_range_saturates_or_is_nan():
    x = np.array([0, 1e-42, 3e38, np.inf, np.nan], np.float32)
    to = code_of("float8_e8m0fnu")
    assert run("Cast", x, to=to).view(np.uint8).tolist() == [0, 0, 254, 254, 255]
    assert run("Cast", x, to=to, saturate=0, round_mode="nearest").view(np.uint8).tolist() == [255] * 5


def load(nodes, inputs, initializers=(), **options):
    infos = [helper.make_tensor_value_info(name, code_of(x.dtype), x.shape) for name, x in inputs.items()]
    graph = helper.make_graph(nodes, "g", infos, [helper.make_empty_tensor_value_info("y")], initializers)
    return supple.load(helper.make_model(graph).SerializeToString(), **options)


@pytest.mark.parametrize("source", ["int8", "bool", "float16", "int4", "float8_e5m2"])
@pytest.mark.parametrize("name", ["float8_e4m3fn", "float4_e2m1fn", "int4", "uint2"])
def test_a_round_trip_through_a_narrow_type_is_not_optimized_away(name, source):
    x = np.arange(-40, 40).astype(source)
    stops = [("x", "a", "float32"), ("a", "b", name), ("b", "y", "float32")]
    expected = x.astype(np.float32).astype(name).astype(np.float32)
    direct = [("x", "b", name), stops[2]]
    for chain in [stops] if source in ("int8", "int4") and name in INTEGERS else [stops, direct]:
        nodes = [helper.make_node("Cast", [a], [b], to=code_of(to)) for a, b, to in chain]
        assert_same(load(nodes, {"x": x}).run({"x": x})["y"], expected)


def test_a_list_takes_a_narrow_type_only_if_that_holds_it():
    model = load([helper.make_node("Identity", ["x"], ["y"])], {"x": np.zeros(2, "int4")})
    assert model.run({"x": [-8, 7]})["y"].tolist() == [-8, 7]
    for x in [0, 8], [0, 1.5]:
        with pytest.raises(supple.InputError):
            model.run({"x": x})


@pytest.mark.parametrize("count", [1, 2, 3, 5, 1001])
@pytest.mark.parametrize("name", NARROW)
def test_initializers_are_unpacked_from_either_field(name, count):
    raw = numpy_helper.from_array(np.resize(every_value(name)[::-1], count), "w")
    listed = helper.make_tensor("w", raw.data_type, [count], np.resize([1, 0, 1, 1], count).astype(name))
    for tensor in raw, listed:
        y = load([helper.make_node("Identity", ["w"], ["y"])], {}, [tensor]).run({})["y"]
        assert_same(y, numpy_helper.to_array(tensor))


@pytest.mark.parametrize("name", NARROW)
def test_narrow_elements_move(name):
    x = np.resize(every_value(name), (3, 5, 7))
    assert_same(run("Transpose", x, perm=[2, 0, 1]), x.transpose(2, 0, 1))
    padded = run("Pad", x, np.array([0, 0, 1, 0, 0, 2]), x[0, 0, 1, ...])
    assert_same(padded, np.pad(x.view(np.uint8), [(0, 0), (0, 0), (1, 2)], constant_values=1).view(name))
    filled = run("ConstantOfShape", np.array([2, 3]), value=numpy_helper.from_array(x[0, 0, 1:2]))
    assert_same(filled, np.full((2, 3), 1, np.uint8).view(name))


@pytest.mark.parametrize("name", FLOAT8)
def test_nan_and_infinity_are_found(name):
    x = every_value(name)
    np.testing.assert_array_equal(run("IsNaN", x), np.isnan(x))
    np.testing.assert_array_equal(run("IsInf", x), np.isinf(x))


@pytest.mark.parametrize("name", ["float8_e4m3fn", "int4", "object"])
@pytest.mark.parametrize(
    "op_type",
    [
        "Relu",
        "Not",
        "Softmax",
        "ReduceSum",
        "ReduceMax",
        "ArgMax",
        "GlobalAveragePool",
        "Hardmax",
        "Add",
        "Pow",
        "Less",
        "MatMul",
        "Max",
    ],
)
def test_arithmetic_refuses_what_is_only_stored(op_type, name):
    x = np.full((2, 2, 2), "1" if name == "object" else 1, name)
    inputs = [x, x] if op_type in ("Add", "Pow", "Less", "MatMul", "Max") else [x]
    with pytest.raises((supple.ModelError, supple.UnsupportedError), match=name.replace("object", "string")):
        run(op_type, *inputs)
