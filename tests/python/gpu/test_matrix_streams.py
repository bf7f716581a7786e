"""Large products with 16-bit weights, which compute capability 9.0 streams through its warpgroups."""

import numpy as np
import pytest

import supple
from tests.python.gpu.matrix_support import Pair, integers, serialized
from tests.python.gpu.support import in_new_process
from tests.python.gpu.test_matrix_products import LAYER, check_layer
from tests.python.gpu.test_matrix_windows import check_conv
from tests.python.gpu.test_tensors import Foreign


@pytest.fixture(scope="module")
def rows(request):
    """So many that the product is streamed, and that each block takes several tiles."""
    count = 40000 if request.config.getoption("device") == "cuda" else 1100
    if "cuda:0" not in supple.devices() or "streamed" not in check_layer("float16", 200, 136, [count])[0]:
        pytest.skip("there is no GPU with warpgroups")
    return count


@pytest.mark.parametrize("element", ["float16", "bfloat16"])
@pytest.mark.parametrize(("depth", "columns"), [(8, 64), (72, 40), (203, 136), (520, 392)])
def test_tiles_may_be_short_on_every_side(rows, element, depth, columns):
    assert "streamed" in check_layer(element, depth, columns, [rows // 8 + 1, rows // 3, rows + 7])[-1]


def test_weights_side_by_side_each_have_their_map(rows):
    text = """three (float16[rows, 72] x) => (float[] p, float[] q, float[] r) {
        a = Cast<to = 1>(x)  wide_u = Cast<to = 1>(u)  wide_v = Cast<to = 1>(v)  wide_w = Cast<to = 1>(w)
        p = MatMul(a, wide_u)  q = MatMul(a, wide_v)  r = MatMul(a, wide_w)
    }"""
    pair = Pair(
        text, {name: integers("float16", 72, n) for name, n in zip("uvw", (136, 72, 64), strict=True)}
    )
    pair.check(x=integers("float16", rows, 72))
    assert len(pair.steps("streamed_product")) == 1


def test_a_batch_that_is_a_view_and_an_epilogue_that_broadcasts(rows):
    text = """cut (float16[b, r, 88] x, float16[b, 1, 1] per_item, bool[72] keep) => (float16[] y) {
        a = Slice(x, starts, ends, axes)  p = MatMul(a, w)  q = Mul(p, per_item)  y = Where(keep, p, q)
    }"""
    pair = Pair(
        text, {"starts": [1, 8], "ends": [2**40, 80], "axes": [1, 2], "w": integers("float16", 72, 72)}
    )
    x = integers("float16", 3, rows // 2, 88)
    x[:, 0] = x[..., :8] = x[..., 80:] = np.nan
    y = pair.check(x=x, per_item=integers("float16", 3, 1, 1), keep=np.arange(72) % 3 == 0)
    assert np.isfinite(y).all() and pair.steps("streamed_product")


def test_inputs_that_are_not_aligned(rows):
    w, bias = integers("float16", 200, 136), integers("float16", 136)
    model = supple.load(serialized(LAYER.format("float16", 200, 136), {"w": w, "bias": bias}), device="cuda")
    flat = {"x": integers("float16", rows * 200 + 1), "skip": integers("float16", rows * 136 + 1)}
    x, skip = (values[1:].reshape(rows, -1) for values in flat.values())
    y = model.run({"x": Foreign(flat["x"][None], x), "skip": Foreign(flat["skip"][None], skip)})["y"]
    np.testing.assert_array_equal(y.numpy(), np.maximum(x.astype("f") @ w.astype("f") + bias + skip, 0))


@pytest.mark.parametrize(
    ("channels", "filter_shape", "attributes"),
    [
        (24, (136, 24, 3, 3), "pads = [1, 2, 1, 0]"),
        (3, (64, 3, 5, 5), "pads = [2, 2, 2, 2], dilations = [1, 2]"),
        (72, (72, 72, 1, 1), ""),
    ],
)
def test_convolutions(rows, channels, filter_shape, attributes):
    pair = check_conv("float16", channels, filter_shape, attributes, [(3, rows // 50, 19)])
    assert pair.steps("streamed_product")


def test_an_overflow_in_the_last_row_is_found_and_none_in_the_rows_after_it(rows):
    text = "inverse (float16[rows, 72] x) => (float16[] y) { p = MatMul(x, w)  y = Reciprocal(p) }"
    pair = Pair(text, {"w": np.ones((72, 72), np.float16)}, check_floats=True)
    x = np.ones((rows + 1, 72), np.float16)
    for last in (1, 6e4):
        x[-1] = last
        pair.check(1e-3, x=x)
        assert pair.steps("streamed_product")
        assert repr(pair.gpu.float_status(debug=True)) == repr(pair.cpu.float_status(debug=True))
        assert bool(pair.gpu.float_status()) == (last != 1)


@pytest.mark.emulated
def test_older_gpus_do_without():
    code = """
        from tests.python.gpu.test_matrix_products import check_layer
        print(*check_layer("float16", 72, 136, [600]))"""
    assert in_new_process(code, SUPPLE_EMULATED_GPU="8.1").startswith("product<")
