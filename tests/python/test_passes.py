"""Each spelling is fused into the kernels that it should be, and each near miss keeps its results."""

import math
import re

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator
from random_graphs.builder import Graph, Value, times
from random_graphs.comparison import assert_close, reference_results

import supple

FREE = {"constant", "reshape", "expand", "transpose", "slice", "require"}
ROOT_2, ROOT_2_BY_PI = math.sqrt(2), math.sqrt(2 / math.pi)


def kernels(*outputs: Value, feeds: dict | None = None) -> list[str]:
    """Checks the results, and gives the optimised graph's work: "matmul bias Relu" for each node."""
    g = outputs[0].graph
    proto = g.model(outputs)
    model = supple.load(proto.SerializeToString())
    feeds = g.feeds(a=2, b=3, c=5) | (feeds or {})
    assert_close(model.run(feeds), reference_results(ReferenceEvaluator(proto), feeds), 1e-4, "the reference")
    work = []
    for name, inputs, rest in re.findall(r"= (\w+)\((.*?)\)([^#\n]*)", model.inspect("optimized")):
        has_bias = name in ("matmul", "conv", "normalize") and inputs.split(", ")[2] != "none"
        words = re.findall(r"center|zero_nan|logarithm|[A-Z]\w+", rest)
        work += [] if name in FREE else [" ".join([name, *["bias"] * has_bias, *words])]
    return work


@pytest.fixture
def g() -> Graph:
    return Graph()


def erf(x):
    return x.map("Erf")


def tanh(x):
    return x.map("Tanh")


def mean(x):
    return x.reduce("Mean")


def root(x):
    return (x + 0.01).map("Sqrt")


def linear(x, columns):
    return x @ x.graph.weight(x.shape[-1], columns) + x.graph.weight(columns)


@pytest.mark.parametrize(
    ("formula", "spelling"),
    [
        ("Gelu", lambda x: x * (erf(x / ROOT_2) + 1) * 0.5),
        ("Gelu", lambda x: (0.5 * x) * (1 + erf(1 / ROOT_2 * x))),
        ("Gelu", lambda x: x * (0.5 + erf(x / ROOT_2) / 2)),
        ("GeluTanh", lambda x: x * 0.5 * (tanh((x + x**3 * 0.044715) * ROOT_2_BY_PI) + 1)),
        ("GeluTanh", lambda x: x * (0.5 * (1 + tanh(ROOT_2_BY_PI * (x + x * (x * (0.044715 * x))))))),
        ("GeluTanh", lambda x: 0.5 * x * (1 + tanh(x * ROOT_2_BY_PI * (1 + 0.044715 * x * x)))),
        ("Silu", lambda x: x.map("Sigmoid") * x),
        ("Silu", lambda x: x / (1 + (-x).map("Exp"))),
        ("Sigmoid", lambda x: 1 / ((-x).map("Exp") + 1)),
    ],
)
def test_activations_are_found_in_each_spelling(g, formula, spelling):
    x = g.input("a", 8)
    assert kernels(spelling(x)) == [f"map {formula}"]
    assert kernels(spelling(x * 3)) == [f"map {formula} Mul"]


@pytest.mark.parametrize(
    "near_miss",
    [
        lambda x: x * (erf(x / 1.41) + 1) * 0.5,
        lambda x: x * (erf(x / ROOT_2) - 1) * 0.5,
        lambda x: -x * (erf(x / ROOT_2) + 1) * 0.5,
        lambda x: x * 0.5 * (tanh((x + x**2 * 0.044715) * ROOT_2_BY_PI) + 1),
        lambda x: x * (x * 1.702).map("Sigmoid"),
    ],
)
def test_near_misses_of_activations_stay_arithmetic(g, near_miss):
    [work] = kernels(near_miss(g.input("a", 8)))
    assert "Gelu" not in work and "Silu" not in work


@pytest.mark.parametrize(("start", "fuses"), [(4, True), (3, False)])
def test_a_rotary_embedding_is_one_map(g, start, fuses):
    x, cosines, sines = g.input("a", 3, "b", 8), g.input("b", 8), g.input("b", 8)
    turned = g.concat([-x.cut(3, start, 4), x.cut(3, 0, 4)], 3)
    assert (len(kernels(x * cosines + turned * sines)) == 1) == fuses


def torch_norm(x, scale, bias):
    deviation = x - mean(x)
    return deviation / root(mean(deviation**2)) * scale + bias


def tensorflow_norm(x, scale, bias):
    gain = root(mean((x - mean(x)) * (x - mean(x)))).map("Reciprocal") * scale
    return x * gain + (bias - mean(x) * gain)


def flax_norm(x, scale, bias):
    first, second = (y.reduce("Sum", keep=False) * (1 / 6) for y in (x, x * x))
    variance = (second - first * first).map("Max", 0).unsqueeze(-1)
    return (x - first.unsqueeze(-1)) * ((variance + 0.01) ** -0.5 * scale) + bias


@pytest.mark.parametrize("spelling", [torch_norm, tensorflow_norm, flax_norm])
def test_layer_norm_is_found_in_each_spelling(g, spelling):
    assert kernels(spelling(g.input("a", "b", 6), g.weight(6), g.weight(1, 6))) == ["normalize bias center"]


def test_an_infinite_scale_is_not_taken_out_of_a_difference(g):
    y = tensorflow_norm(g.input("a", 3), g.constant([1, np.inf, 2], np.float32), g.weight(3))
    assert not any("normalize" in work for work in kernels(y))


def test_a_scale_after_a_norm_s_bias_stays_outside(g):
    x = g.input("a", 6)
    assert kernels((x / root(mean(x * x)) + g.weight(6)) * g.weight(6)) == ["normalize bias", "map Mul"]


def test_rms_norm_is_found_over_rows_of_any_length(g):
    x = g.input("a", "c")
    assert kernels(g.input("c") * (x * (1 / root(mean(x**2))))) == ["normalize"]


def test_a_scale_that_widens_a_norm_stays_outside(g):
    y = torch_norm(g.input("a", 6), g.weight(3, 1, 6), g.weight(6))
    assert kernels(y) == ["normalize center", "map Add Mul"]


@pytest.mark.parametrize(
    "near_miss",
    [
        lambda x: x / root(x.map("Mul", x).reduce("Mean", [0])),
        lambda x: x / root((x * x).reduce("Mean", keep=False)),
        lambda x: x / root((x * x).reduce("Mean", [0], keep=False).unsqueeze(1)),
        lambda x: x / root((x * x).reduce("Sum") / 3),
        lambda x: x / (mean(x * x).map("Sqrt") + 0.01),
        lambda x: x / root(mean(x * x) - mean(x) * mean(x)),
    ],
)
def test_near_misses_of_norms_stay_reductions(g, near_miss):
    assert not any("normalize" in work for work in kernels(near_miss(g.input(4, 4))))


def test_softmax_is_found_only_with_its_shift(g):
    x = g.input("a", "c")
    shifted = x - g.map("Max", -np.inf, x.reduce("Max", keep=False)).unsqueeze(1).expand("a", 1)
    powers = shifted.map("Exp")
    assert kernels(powers / powers.reduce("Sum")) == ["softmax"]
    assert kernels(shifted - powers.reduce("Sum").map("Log")) == ["softmax logarithm"]
    assert "softmax" not in kernels(x.map("Exp") / x.map("Exp").reduce("Sum"))


def test_an_epilogue_reaches_through_the_reshapes_around_gemm(g):
    x = g.input("a", "b", 4)
    y = g.node("Gemm", x.reshape("a*b", 4), g.weight(4, 4), g.weight(4), shape=("a*b", 4)).reshape(
        "a", "b", 4
    )
    assert kernels(y * (erf(y / ROOT_2) + 1) * 0.5 + x) == ["matmul bias Add Gelu"]


def test_an_epilogue_reaches_through_a_squeeze_and_a_transpose(g):
    y = g.node("Conv", g.input("a", 3, "c", 1), g.weight(4, 3, 1, 1), shape=("a", 4, "c", 1))
    y = g.node("Squeeze", y, [3], shape=("a", 4, "c")).transpose(0, 2, 1)
    assert kernels((y + g.weight(4)).map("Relu")) == ["conv bias Relu"]


def test_batch_norm_becomes_an_epilogue(g):
    y = g.node("Conv", g.input("a", 3, "c"), g.weight(4, 3, 1), shape=("a", 4, "c"))
    y = g.node("BatchNormalization", y, g.weight(4), g.weight(4), g.weight(4), g.weight(4).map("Abs") + 1)
    [work] = kernels(y.map("Relu"))
    assert work.startswith("conv")


def test_a_product_that_is_also_an_output_keeps_its_value(g):
    y = linear(g.input("a", 4), 5)
    assert kernels(y, y.map("Relu")) == ["matmul bias", "map Relu"]


def test_a_sum_is_no_bias_if_the_product_is_used_again(g):
    y = g.input("a", 4) @ g.weight(4, 5)
    assert kernels((y + g.weight(5)) * y) == ["matmul Mul Add"]


def test_work_that_widens_a_product_is_no_epilogue(g):
    assert kernels(g.input("a", 4) @ g.weight(4, 1) + g.weight(5)) == ["matmul", "map Add"]


def heads(x, count):
    return linear(x, 4 * count).reshape("a", "b", count, 4).transpose(0, 2, 1, 3)


def swapped(x):
    return x.transpose(0, 1, 3, 2)


def swapped_in_three_axes(x):
    return x.reshape("2*a", "b", 4).transpose(0, 2, 1).reshape("a", 2, 4, "b")


@pytest.mark.parametrize(
    "scores",
    [
        lambda q, k: q @ swapped(k) / 3,
        lambda q, k: (q * 0.3) @ swapped(k),
        lambda q, k: (0.6 * q) @ (swapped_in_three_axes(k) * 0.6),
    ],
)
def test_self_attention_is_one_product_and_one_kernel(g, scores):
    x = g.input("a", "b", 8)
    weights = (scores(heads(x, 2), heads(x, 2)) + g.input("a", 1, 1, "b")).softmax()
    y = (weights @ heads(x, 2)).transpose(0, 2, 1, 3).reshape("a", "b", 8)
    assert kernels(y) == ["concat", "matmul bias", "attention Add"]


def test_an_encoder_layer_is_seven_kernels(g):
    x = g.input("a", "b", 8)
    weights = (heads(x, 2) @ swapped(heads(x, 2)) / 2).softmax()
    y = linear((weights @ heads(x, 2)).transpose(0, 2, 1, 3).reshape("a", "b", 8), 8)
    x = torch_norm(y + x, g.weight(8), g.weight(8))
    y = linear(x, 16)
    y = linear(y * (erf(y / ROOT_2) + 1) * 0.5, 8)
    assert kernels(torch_norm(y + x, g.weight(8), g.weight(8))) == [
        "concat",  # Of the three weights, which the product packs from their parts.
        "matmul bias",
        "attention",
        "matmul bias Add",
        "normalize bias center",
        "matmul bias Gelu",
        "matmul bias Add",
        "normalize bias center",
    ]


def test_attention_zeroes_fully_masked_rows_if_the_graph_does(g):
    q, k, v = (g.input(1, 2, 3, 4) for _ in range(3))
    keep = g.constant([[1, 0, 1], [0, 0, 0], [1, 1, 1]], bool)
    weights = g.map("Where", keep, q @ swapped(k), -np.inf).softmax()
    assert kernels(weights @ v) == ["attention Where"]
    assert kernels(g.map("Where", weights.map("IsNaN"), 0, weights) @ v) == ["attention zero_nan Where"]
    assert "attention" not in " ".join(kernels(g.map("Where", weights.map("IsNaN"), 1, weights) @ v))


def test_attention_reads_a_cache_of_repeated_heads_in_place(g):
    key, value = (g.concat([g.input("a", 2, 3, 4), g.input("a", 2, 1, 4)], 2) for _ in range(2))
    k, v = (x.unsqueeze(2).expand("a", 2, 3, 4, 4).reshape("a", 6, 4, 4) for x in (key, value))
    y = (g.input("a", 6, 1, 4) @ (swapped(k) * 0.5)).softmax() @ v
    assert kernels(y, key, value) == ["concat", "concat", "attention"]
    assert "expand" not in supple.load(g.model([y]).SerializeToString()).inspect("optimized")


def test_repeated_heads_are_found_in_keys_that_are_transposed_as_matrices(g):
    key, value = (
        g.input("a", 2, 1, "b", 4).expand("a", 2, 3, "b", 4).reshape("a", 6, "b", 4) for _ in range(2)
    )
    transposed = key.reshape(times("a", 6), "b", 4).transpose(0, 2, 1).reshape("a", 6, 4, "b")
    y = (g.input("a", 6, 1, 4) @ transposed).softmax() @ value
    assert kernels(y) == ["attention"]
    assert "expand" not in supple.load(g.model([y]).SerializeToString()).inspect("optimized")


@pytest.mark.parametrize("spatial", [("c",), ("b", "c")])
def test_an_instance_norm_between_convolutions_needs_no_change_of_layout(g, spatial):
    def conv(x):
        return g.node("Conv", x, g.weight(16, 16, *[1] * len(spatial)))

    def norm(x):
        return g.node("InstanceNormalization", x, g.weight(16), g.weight(16))

    x = g.input("a", 16, *spatial)
    assert not any(kernel.startswith("normalize") for kernel in kernels(conv(norm(conv(x) + 30))))
    assert any(kernel.startswith("normalize") for kernel in kernels(norm(x)))


def test_attention_whose_weights_are_an_output_is_not_fused(g):
    q, k, v = (g.input(1, 2, 3, 4) for _ in range(3))
    weights = (q @ swapped(k)).softmax()
    assert kernels(weights @ v, weights) == ["matmul", "softmax", "matmul"]


def test_one_hot_times_a_matrix_is_a_lookup_with_the_work_after_it(g):
    x = g.input("c", "c", 1, dtype=np.int32)
    hot = x.map("Equal", g.constant([-1, 0, 1, 2], np.int32)).cast(np.float32)
    assert kernels(tanh(linear(hot, 3)))[1:] == ["gather"]
    assert "matmul" in kernels(hot @ g.constant([[1], [np.inf], [2], [3]], np.float32))


def test_positions_as_indices_are_a_view(g):
    assert kernels(g.node("Gather", g.weight(8, 3), g.positions("c"), shape=("c", 3)) * 3) == ["map Mul"]


def test_positions_past_the_end_of_a_table_are_still_an_error(g):
    y = g.node("Gather", g.weight(8, 3), g.positions("c"), shape=("c", 3))
    model = supple.load(g.model([y]).SerializeToString())
    with pytest.raises(supple.RunError, match="index 8"):
        model.run(g.feeds(c=9))
    assert model.run(g.feeds(c=8))[y.name].shape == (8, 3)


def test_constants_are_folded_unless_they_grow(g):
    x = g.input("a", 1, 1)
    assert kernels(x + tanh(g.weight(4, 1) * g.weight(4))) == ["map Add"]
    assert kernels(x + tanh(g.weight(600, 1) * g.weight(600))) == ["map Tanh Mul", "map Add"]


def test_repeated_work_is_done_once_and_unused_work_never(g):
    x = g.input("a", 4)
    x.map("Exp")
    assert kernels(x.softmax() - x.softmax() * 2) == ["softmax", "map Sub Mul"]


def test_a_shape_chain_becomes_a_literal(g):
    shape = g.node("Shape", g.input("a", "b"), shape=[2], dtype=np.int64)
    assert kernels((shape * 3 + g.size("a")).map("Max", 10)) == ["literal"]


def test_a_small_operand_is_worked_on_at_its_own_size(g):
    y = g.input("a", 1).expand("a", "c").map("Exp") + g.input("a", "c")
    assert kernels(y) == ["map Exp", "map Add"]


def test_a_long_formula_is_cut_into_tapes(g):
    y = g.input("a")
    for _ in range(30):
        y = tanh(y + g.input("a"))
    assert len(kernels(y)) == 3


@pytest.mark.parametrize(
    ("types", "casts"),
    [
        ((np.float32, np.float64, np.float32), 0),
        ((np.int32, np.int64, np.float32), 1),
        ((np.float32, np.float16, np.float32), 2),
        ((np.float32, np.int32, bool), 2),
        ((np.int32, np.uint8, np.int32), 2),
    ],
)
def test_only_casts_that_lose_nothing_go(g, types, casts):
    y = g.input("c", dtype=types[0]).cast(types[1]).cast(types[2])
    assert " ".join(kernels(y)).count("Cast") == casts


def test_algebra_keeps_signed_zeros_and_infinities(g):
    x = g.input(4)
    outputs = [x**0.5, x + 0, x * 1 - 0, x**3]
    feeds = {x.name: np.array([-0.0, -np.inf, np.nan, 4], np.float32)}
    results = supple.load(g.model(outputs).SerializeToString()).run(feeds).values()
    assert [str(y.tolist()) for y in results] == [
        "[0.0, inf, nan, 2.0]",
        "[0.0, -inf, nan, 4.0]",
        "[-0.0, -inf, nan, 4.0]",
        "[-0.0, -inf, nan, 64.0]",
    ]


def looped(g, trips, initial, step):
    inputs = [g.new_value((), np.int64), g.new_value((), bool), g.new_value(initial.shape, initial.dtype)]
    body = g.nested(inputs, lambda: [inputs[1], step(inputs[2])])
    return g.node(
        "Loop", trips, g.constant(True), initial, shape=initial.shape, dtype=initial.dtype, body=body
    )


def test_invariant_work_leaves_its_loop(g):
    x = g.input("a", 4)
    y = looped(g, g.scalar_size("b"), x, lambda state: tanh(state + x.softmax()))
    assert kernels(y) == ["softmax", "loop", "map Tanh Add"]


@pytest.mark.parametrize(
    "failing",
    [
        lambda x: x / (x - x),
        lambda x: x.graph.node("Gather", x, x + 100),
        lambda x: x.graph.constant([1]) / x.graph.constant([0]),
        lambda x: x.reshape(7).reduce("Sum"),
    ],
)
def test_a_loop_with_no_trips_raises_no_error(g, failing):
    x, trips = g.input("a", dtype=np.int64), g.input(dtype=np.int64)
    y = looped(g, trips, x, lambda state: state + failing(x))
    model = supple.load(g.model([y]).SerializeToString())
    elements = np.array([1, 2])
    assert model.run({x.name: elements, trips.name: np.array(0)})[y.name].tolist() == [1, 2]
    with pytest.raises(supple.RunError):
        model.run({x.name: elements, trips.name: np.array(1)})


def test_a_fused_node_keeps_its_origins(g):
    model = supple.load(g.model([tanh(linear(g.input("a", 4), 4))]).SerializeToString())
    assert re.search(r"matmul.*# .*Tanh.* and 2 more", model.inspect("optimized"))


def test_a_branch_does_not_compute_a_result_that_nothing_uses(g):
    x = g.input("a", 4)
    branches = {name: g.nested([], lambda: [x.softmax(), tanh(x)]) for name in ("then_branch", "else_branch")}
    outputs = [g.new_value(x.shape, x.dtype) for _ in range(2)]
    g.add("If", [x.reduce("Max", [0, 1], keep=False).map("Less", 0)], outputs, **branches)
    assert kernels(outputs[1])[-3:] == ["if", "map Tanh", "map Tanh"]


def test_a_very_deep_graph_is_optimised(g):
    x = y = g.input(2, 2)
    for _ in range(20_000):
        y = y.transpose(1, 0) + x
    model = supple.load(g.model([y]).SerializeToString())
    assert model.run({x.name: np.ones((2, 2), np.float32)})[y.name].tolist() == [[20_001] * 2] * 2


def test_names_from_a_model_stay_text_in_a_drawing(g):
    model = supple.load(g.model([tanh(g.input('"];\n\x1b\\'))]).SerializeToString())
    lines = model.inspect("optimized", dot=True).splitlines()[1:-1]
    box, arrow = r'n\d+ \[shape=\w+, label="(\\.|[^"\\\x1b])*"\];', r"n\d+ -> n\d+;"
    assert len(lines) == 5 and all(re.fullmatch(f"{box}|{arrow}", line) for line in lines)


def launches(*outputs: Value) -> list[str]:
    """Checks the results, and gives the names of the kernels that a run launches."""
    kernels(*outputs)
    model = supple.load(outputs[0].graph.model(outputs).SerializeToString())
    return re.findall(r"^ *(conv|copy|matmul|map)\b", model.inspect("program"), re.MULTILINE)


def test_upsampling_between_convolutions_stays_channels_last(g):
    def conv(x):
        return g.node("Conv", x, g.weight(4, 4, 1, 1), exact=False)

    x = conv(g.input("a", 4, "b", "c"))
    nothing, scales = g.constant([], np.float32), g.constant([1, 1, 2, 2], np.float32)
    work = launches(conv(g.node("Resize", x, nothing, scales)))
    assert work == ["copy", "conv", "copy", "copy", "conv", "copy"]


def test_a_constant_is_copied_into_shape_at_load(g):
    tiled = g.node("Tile", g.weight(2, 3), [2, 2], shape=(4, 6))
    assert launches(g.node("MatMul", g.input("a", 4), tiled, shape=("a", 6), exact=False)) == ["matmul"]
