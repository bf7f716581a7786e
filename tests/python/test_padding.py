"""Padded tokens are left out, and nothing else changes."""

import numpy as np
import onnx
import pytest

import supple
from tests.python.graphs import parse

MASKS = {
    "added": "f = Cast<to=1>(mask)  u = Sub(one, f)  m = Mul(u, low)  bias = Unsqueeze(m, middle)",
    "causal": """keep = Cast<to=9>(mask)  keys = Unsqueeze(keep, middle)  n = Shape<start=1>(mask)  square = Concat<axis=0>(n, n)
        all = ConstantOfShape<value=bool[1]{1}>(square)  early = Trilu<upper=0>(all)  both = And(keys, early)  bias = Where(both, zero, low)""",
}
ENDINGS = {
    "tokens": "y = Identity(h2)",
    "first": "y = Gather<axis=1>(h2, first)",
    "last": "y = Gather<axis=1>(h2, last)",
    "masked mean": "g = Cast<to=1>(mask)  e = Unsqueeze(g, third)  t = Mul(h2, e)  y = ReduceSum<keepdims=0>(t, second)",
    "weighted by another input": "e = Unsqueeze(other, third)  t = Mul(e, h2)  y = ReduceSum<keepdims=0>(t, second)",
    "plain mean": "y = ReduceMean<axes=[1], keepdims=0>(h2)",
    "running sum": "t = CumSum(h2, axis)  y = MatMul(t, wo)",
}


def layer(i):
    """Its second product has the batch's tokens along one axis, as GPT-2's do."""
    return f"""
        q{i} = MatMul(h{i}, wq)  k{i} = MatMul(h{i}, wk)  v{i} = MatMul(h{i}, wv)  turned{i} = Mul(q{i}, places)
        qr{i} = Reshape(turned{i}, heads)  kr{i} = Reshape(k{i}, heads)  vr{i} = Reshape(v{i}, heads)
        qt{i} = Transpose<perm=[0,2,1,3]>(qr{i})  kt{i} = Transpose<perm=[0,2,3,1]>(kr{i})  vt{i} = Transpose<perm=[0,2,1,3]>(vr{i})
        s{i} = MatMul(qt{i}, kt{i})  b{i} = Add(s{i}, bias)  p{i} = Softmax(b{i})  a{i} = MatMul(p{i}, vt{i})
        at{i} = Transpose<perm=[0,2,1,3]>(a{i})  ar{i} = Reshape(at{i}, rows)  o{i} = MatMul(ar{i}, wo)  or{i} = Reshape(o{i}, whole)
        r{i} = Add(or{i}, h{i})  h{i + 1} = LayerNormalization(r{i}, gain)"""


def encoder(ending, mask="added", low=-3e38, sizes="b,s"):
    model = parse(f"""g (float[{sizes},8] h0, int64[{sizes}] mask, float[{sizes}] other) => (float[] y)
        <float one = {{1}}, float zero = {{0}}, float low = {{{low}}}, int64[2] middle = {{1,2}}, int64[1] second = {{1}}, int64[1] third = {{2}},
         int64[4] heads = {{0,0,2,4}}, int64[2] rows = {{-1,8}}, int64 first = {{0}}, int64 last = {{-1}}, int64 axis = {{1}}, int64[1] start = {{0}}> {{
        whole = Shape(h0)  length = Shape<start=1>(mask)  places = Slice(table, start, length)
        {MASKS[mask]} {layer(0)} {layer(1)} {ENDINGS[ending]} }}""")
    rng = np.random.default_rng(0)
    for name, shape in {
        "wq": (8, 8),
        "wk": (8, 8),
        "wv": (8, 8),
        "wo": (8, 8),
        "gain": (8,),
        "table": (80, 8),
    }.items():
        model.graph.initializer.append(
            onnx.numpy_helper.from_array(rng.standard_normal(shape, np.float32) / 2, name)
        )
    return model.SerializeToString()


BATCHES = [
    [[1, 1, 1, 0, 0], [1, 1, 1, 1, 1], [1, 0, 0, 0, 0]],
    [[0, 0, 1, 1, 1], [0, 1, 1, 1, 1], [0, 0, 0, 0, 1]],
    [[1, 0, 1, 0, 1], [0, 0, 0, 0, 0], [0, 1, 1, 0, 0]],
    [[1, 1, 1, 0]],
    [[1], [0]],
    [[0, 0]],
    [[1] * 70, [1] * 3 + [0] * 67],
    np.zeros((0, 3)),
]


def feeds_for(mask):
    mask = np.array(mask, np.int64)
    rng = np.random.default_rng(mask.size)
    other = rng.integers(0, 2, mask.shape).astype(np.float32)
    return {"h0": rng.standard_normal((*mask.shape, 8), np.float32), "mask": mask, "other": other}


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-4, strict=True)


@pytest.mark.parametrize("mask", MASKS)
@pytest.mark.parametrize("ending", ENDINGS)
def test_by_default_no_output_can_tell(ending, mask):
    model, plain = (supple.load(encoder(ending, mask), optimize=optimize) for optimize in (True, False))
    for batch in [*BATCHES, [[1, 2, 0], [1, 1, 0]]]:
        assert_close(model.run(feeds_for(batch))["y"], plain.run(feeds_for(batch))["y"])


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_nan_stays_in_its_own_sequence(ending):
    model, feeds = supple.load(encoder(ending)), feeds_for([[1, 1, 1], [0, 1, 1]])
    expected = model.run(feeds)["y"][1]
    feeds["h0"][0, 1, 0] = np.nan
    spoilt, other = model.run(feeds)["y"]
    assert np.isnan(spoilt).all() and np.isfinite(other).all()
    assert_close(other, expected)


@pytest.mark.cpu_only
@pytest.mark.parametrize("ending", ENDINGS)
def test_by_default_padding_is_skipped_just_where_nothing_sees_it(ending):
    is_seen = ending in ("tokens", "plain mean", "running sum")
    assert ("ragged_attention" in supple.load(encoder(ending)).inspect()) != is_seen


@pytest.mark.parametrize("low", [-3e38, -np.inf, -10000, -3])
@pytest.mark.parametrize("mask", MASKS)
@pytest.mark.parametrize("ending", ["tokens", "first", "running sum"])
def test_when_asked_real_tokens_keep_their_results_and_padded_ones_are_zero(ending, mask, low):
    file = encoder(ending, mask, low)
    model, plain = supple.load(file, skip_padding=True), supple.load(file, optimize=False)
    for batch in BATCHES[:1] + BATCHES[3:4] if low == -np.inf else BATCHES:
        feeds = feeds_for(batch)
        expected = plain.run(feeds)["y"]
        if expected.ndim == 3 and low <= -10000:
            expected[feeds["mask"] == 0] = 0
        # At -10,000, float32 keeps only three decimals of a score, which shows where a row hides every key.
        np.testing.assert_allclose(
            model.run(feeds)["y"], expected, rtol=1e-3, atol=1e-4 if low != -10000 else 2e-2
        )


@pytest.mark.parametrize("sizes", ["1,s", "3,5", "8,8", "b,8"])
def test_fixed_sizes_are_not_taken_for_one_another(sizes):
    batch, length = (int(size) if size.isdigit() else 4 for size in sizes.split(","))
    feeds = feeds_for(np.arange(length) <= np.arange(batch)[:, None] % length)
    for ending in ("tokens", "masked mean"):
        expected = supple.load(encoder(ending, sizes=sizes), optimize=False).run(feeds)["y"]
        if ending == "tokens":
            expected[feeds["mask"] == 0] = 0
        assert_close(supple.load(encoder(ending, sizes=sizes), skip_padding=True).run(feeds)["y"], expected)


@pytest.mark.parametrize("options", [{}, {"check_floats": True}, {"precision": "float16"}])
def test_products_work_on_the_real_tokens_alone(options):
    model = supple.load(encoder("tokens"), skip_padding=True, **options)
    operations = []
    for real in (16, 4):
        with model.profile() as profile:
            model.run(feeds_for(np.tile(np.arange(16) < real, (3, 1))))
        operations.append(sum(cost.operations for cost in profile.kernels if cost.name == "matmul"))
    assert operations[0] == 4 * operations[1] > 0
    assert not options or not model.float_status()


def test_says_when_it_cannot_be_done():
    with pytest.raises(supple.UnsupportedError, match="skip_padding needs .* a mask"):
        supple.load(
            parse("g (float[b,s] x) => (float[b,s] y) { y = Softmax(x) }").SerializeToString(),
            skip_padding=True,
        )
    with pytest.raises(supple.InputError, match="optimize"):
        supple.load(encoder("tokens"), skip_padding=True, optimize=False)
