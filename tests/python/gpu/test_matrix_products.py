import numpy as np
import pytest

from tests.python.gpu.matrix_support import Pair, integers, normals

LAYER = """layer ({0}[rows, {1}] x, {0}[rows, {2}] skip) => ({0}[rows, {2}] y) {{
    product = Gemm(x, w, bias)
    sum = Add(product, skip)
    y = Relu(sum)
}}"""
PLAIN = "plain ({0}[batch, rows, depth] a, {0}[batch, depth, columns] b) => ({0}[] y) {{ y = MatMul(a, b) }}"


def check_layer(element, depth, columns, all_rows):
    """Gives the steps that it took."""
    weights = {"w": integers(element, depth, columns), "bias": integers(element, columns)}
    pair = Pair(LAYER.format(element, depth, columns), weights)
    steps = []
    for rows in all_rows:
        pair.check(x=integers(element, rows, depth), skip=integers(element, rows, columns, seed=1))
        steps += pair.steps("(?:product|streamed_product|matrix_vector)")
    assert len(steps) == len(all_rows)
    return steps


@pytest.mark.parametrize("element", ["float", "float16", "bfloat16"])
@pytest.mark.parametrize(("depth", "columns"), [(328, 248), (203, 227)])
def test_a_layer_takes_any_number_of_rows(element, depth, columns):
    check_layer(element, depth, columns, [1, 2, 33, 63, 250])


@pytest.mark.emulated
@pytest.mark.parametrize("element", ["float", "float16"])
def test_tiles_grow_with_the_rows(element):
    forms = [step.split(" grid")[0] for step in check_layer(element, 328, 248, [1, 2, 63, 250])]
    assert len(set(forms)) == 4


@pytest.mark.hardware
@pytest.mark.parametrize("element", ["float", "float16", "bfloat16"])
@pytest.mark.parametrize(("depth", "columns"), [(768, 3072), (3072, 768), (1001, 999), (576, 64)])
def test_layers_that_fill_a_gpu(element, depth, columns):
    check_layer(element, depth, columns, [1, 16, 128, 500, 4100])


@pytest.mark.parametrize("element", ["float", "float16"])
@pytest.mark.parametrize(("depth", "columns"), [(1, 1), (5, 10), (40, 30), (72, 60)])
def test_a_layer_with_few_columns(element, depth, columns):
    check_layer(element, depth, columns, [1, 7, 500])


@pytest.mark.parametrize("element", ["float", "float16"])
def test_blocks_share_a_deep_sum_run_after_run(element):
    steps = check_layer(element, 4500, 27, [5, 30, 5, 5, 5, 1])
    assert "grid=1x1x1" not in steps[0]


@pytest.mark.parametrize("element", ["float", "float16", "double", "int32", "int64", "uint64"])
def test_batches_of_two_inputs(element):
    pair = Pair(PLAIN.format(element))
    for batch, rows, depth, columns in [
        (1, 1, 1, 1),
        (3, 5, 7, 9),
        (2, 70, 72, 136),
        (2, 3, 0, 4),
        (1, 3, 2000, 8),
    ]:
        a, b = integers(element, batch, rows, depth), integers(element, batch, depth, columns, seed=1)
        pair.check(a=a, b=b)


def test_integers_wrap():
    a = np.random.default_rng(0).integers(-(2**62), 2**62, (1, 5, 5))
    np.testing.assert_array_equal(Pair(PLAIN.format("int64")).check(a=a, b=a), a @ a)


def test_float32_keeps_all_its_bits():
    a = normals("float", 1, 70, 70)
    np.testing.assert_array_equal(Pair(PLAIN.format("float")).check(a=a, b=np.eye(70, dtype="f")[None]), a)


@pytest.mark.parametrize("element", ["float", "float16"])
@pytest.mark.parametrize(
    "right",
    [
        "right = Transpose<perm = [0, 1, 3, 2]>(b)",
        "right = Slice(b, last, first, axes, back)",
        "flat = Reshape(b, all)  cut = Slice(flat, one, end)  right = Reshape(cut, shape)",
    ],
    ids=["transposed", "reversed", "unaligned"],
)
def test_views_with_broadcast_batches(element, right):
    constants = {"last": [-1, -1], "first": [-99, -99], "axes": [2, 3], "back": [-1, -1], "all": [-1]}
    constants |= {"one": [1], "end": [1 + 24 * 24], "shape": [1, 1, 24, 24], "left_shape": [2, 1, 12, 24]}
    text = f"""views ({element}[700] a, {element}[1, 3, 24, 24] b) => ({element}[] y) {{
        part = Slice(a, one, end)
        left = Reshape(part, left_shape)
        {right}
        y = MatMul(left, right)
    }}"""
    Pair(text, constants).check(a=integers(element, 700), b=integers(element, 1, 3, 24, 24))


@pytest.mark.parametrize("element", ["float", "float16"])
def test_what_lies_past_the_depth_is_not_read(element):
    text = (
        f"cut ({element}[rows, 16] x) => ({element}[] y) {{ a = Slice(x, zero, end, one)  y = MatMul(a, w) }}"
    )
    pair = Pair(text, {"zero": [0], "end": [11], "one": [1], "w": integers(element, 11, 5)})
    for rows in (1, 3):
        x = integers(element, rows, 16)
        x[:, 11:] = np.nan
        assert np.isfinite(pair.check(x=x)).all()


@pytest.mark.parametrize(
    ("left", "right"), [("float", "float16"), ("float16", "float"), ("bfloat16", "float16")]
)
def test_operands_of_mixed_types(left, right):
    text = f"""mixed ({left}[rows, 44] x, {right}[44, 20] b) => (float[] y, float[] z) {{
        a = Cast<to = 1>(x)
        wide_w = Cast<to = 1>(w)
        wide_b = Cast<to = 1>(b)
        y = MatMul(a, wide_w)
        z = MatMul(a, wide_b)
    }}"""
    pair = Pair(text, {"w": normals(right, 44, 100)})
    for rows in (1, 40):
        pair.check(1e-5, x=normals(left, rows, 44), b=normals(right, 44, 20))


def test_weights_side_by_side_are_one_product():
    text = """three (float[rows, 40] x) => (float[] p, float[] q, float[] r) {
        p = MatMul(x, u)  q = MatMul(x, v)  r = MatMul(x, w)
    }"""
    weights = {name: integers("float", 40, columns) for name, columns in zip("uvw", (35, 6, 64), strict=True)}
    pair = Pair(text, weights)
    for rows in (1, 50):
        pair.check(x=integers("float", rows, 40))
    assert len(pair.steps("product")) == 1


@pytest.mark.parametrize("transposed", [0, 1])
def test_a_packed_weight_can_still_be_read_as_it_was(transposed):
    text = f"""tied (float[rows, 40] x, int64[n] i) => (float[] y, float[] taken) {{
        y = Gemm<transB = {transposed}>(x, w)
        taken = Gather(w, i)
    }}"""
    Pair(text, {"w": integers("float", 40, 40)}).check(x=integers("float", 3, 40), i=np.arange(40))


def test_an_epilogue_broadcasts_along_any_axis():
    text = """scaled (float[b, r, 12] x, float[b, 1, 1] per_item, float[r, 1] per_row, bool[9] keep) => (float[] y) {
        p = MatMul(x, w)  q = Mul(p, per_item)  s = Add(q, per_row)  y = Where(keep, s, q)
    }"""
    pair = Pair(text, {"w": integers("float", 12, 9)})
    for batch, rows in [(3, 37), (4, 1)]:
        pair.check(
            x=integers("float", batch, rows, 12),
            per_item=integers("float", batch, 1, 1),
            per_row=integers("float", rows, 1),
            keep=np.arange(9) % 2 == 0,
        )


@pytest.mark.parametrize("rows", [1, 5])
def test_the_float_status_sees_the_results_and_not_the_padding(rows):
    text = "inverse (float[rows, 3] x) => (float[] y) { p = MatMul(x, w)  y = Reciprocal(p) }"
    pair = Pair(text, {"w": np.ones((3, 5), "f")}, check_floats=True)
    for value in (1, 3e38, 0):
        pair.check(1e-6, x=np.full((rows, 3), value, "f"))
        assert repr(pair.gpu.float_status()) == repr(pair.cpu.float_status())
        assert bool(pair.gpu.float_status()) == (value != 1)


@pytest.mark.hardware
def test_a_product_of_more_than_2_to_the_31_elements():
    text = """outer (float16[rows, 8] x) => (float16[] y) { p = MatMul(x, w)  y = Gather(p, last) }"""
    x, w = integers("float16", 2**19 + 3, 8), integers("float16", 8, 4096)
    np.testing.assert_array_equal(Pair(text, {"w": w, "last": -1}).gpu.run({"x": x})["y"], x[-1] @ w)
