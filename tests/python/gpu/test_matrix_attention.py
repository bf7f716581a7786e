import numpy as np
import pytest

import supple
from tests.python.gpu.matrix_support import TYPES, Pair, normals
from tests.python.gpu.support import assert_same
from tests.python.test_padding import BATCHES, encoder, feeds_for

# The tensor cores take the weights rounded to the values' type.
TOLERANCES = {"float": 2e-5, "float16": 2e-3, "bfloat16": 2e-2}


def attention(element, heads, key_heads, depth, width, attributes="", mask="", **options):
    text = f"""attention ({element}[b, {heads}, q, {depth}] query, {element}[b, {key_heads}, k, {depth}] key,
                          {element}[b, {key_heads}, k, {width}] value {mask and f", {mask} mask"}) => ({element}[] y) {{
        y = Attention{attributes and f"<{attributes}>"}(query, key, value {mask and ", mask"})
    }}"""
    return Pair(text, **options)


def operands(element, batch, heads, key_heads, queries, keys, depth, width):
    return {
        "query": normals(element, batch, heads, queries, depth),
        "key": normals(element, batch, key_heads, keys, depth, seed=1),
        "value": normals(element, batch, key_heads, keys, width, seed=2),
    }


def check(pair, element, *sizes, **more):
    result = pair.check(TOLERANCES[element], **operands(element, *sizes) | more)
    assert pair.steps("attention")
    return result


@pytest.mark.parametrize("element", TOLERANCES)
def test_any_lengths_with_grouped_heads(element):
    pair = attention(element, 6, 2, 64, 64)
    for batch, queries, keys in [(1, 1, 1), (2, 5, 133), (1, 50, 70), (1, 3, 0)]:
        check(pair, element, batch, 6, 2, queries, keys, 64, 64)


@pytest.mark.parametrize("element", ["float", "float16"])
@pytest.mark.parametrize(("depth", "width"), [(3, 5), (40, 80), (128, 128), (256, 160), (300, 140)])
def test_any_head_size(element, depth, width):
    pair = attention(element, 2, 2, depth, width)
    for queries in (1, 2, 40):
        check(pair, element, 1, 2, 2, queries, 70, depth, width)


@pytest.mark.parametrize("element", TOLERANCES)
@pytest.mark.parametrize("key_heads", [1, 3])
def test_one_query_takes_its_keys_straight_to_registers(element, key_heads):
    pair = attention(element, 3, key_heads, 64, 64)
    for keys in (0, 1, 127, 300, 1100):
        check(pair, element, 1, 3, key_heads, 1, keys, 64, 64)
        assert "RowTiling" in pair.steps("attention")[0]


def test_a_head_size_that_changes():
    pair = attention("float16", 1, 1, "d", "v", "scale = 0.1")
    for depth, width in [(8, 8), (100, 70)]:
        check(pair, "float16", 1, 1, 1, 9, 20, depth, width)


@pytest.mark.parametrize("element", ["float", "float16"])
def test_a_causal_mask(element):
    pair = attention(element, 2, 1, 16, 16, "is_causal = 1, softcap = 5.0")
    for length in (7, 150):
        check(pair, element, 1, 2, 1, length, length, 16, 16)


@pytest.mark.hardware
@pytest.mark.parametrize("element", TOLERANCES)
@pytest.mark.parametrize("depth", [64, 80, 128, 300])
def test_attention_that_fills_a_gpu(element, depth):
    pair = attention(element, 12, 4, depth, depth, "is_causal = 1")
    for batch, length in [(1, 128), (8, 385)]:
        check(pair, element, batch, 12, 4, length, length, depth, depth)


@pytest.mark.parametrize("element", ["float", "float16"])
def test_masks_for_each_head_and_query(element):
    pair = attention(element, 4, 2, 16, 16, mask="bool[b, 4, q, k]")
    for queries in (1, 3, 40):
        mask = np.random.default_rng(0).random((2, 4, queries, 150)) < 0.5
        mask[0, 1, -1] = False
        mask[1, :, :, :140] = False
        check(pair, element, 2, 4, 2, queries, 150, 16, 16, mask=mask)


SPELT = """spelt (float[b, 2, q, 8] query, float[b, 2, k, 8] key, float[b, 2, k, 8] value, float[b, 1, 1, k] mask)
                 => (float[] y) {{
    turned = Transpose<perm = [0, 1, 3, 2]>(key)
    scores = MatMul(query, turned)
    masked = Add(scores, mask)
    weights = Softmax(masked)
    is_nan = IsNaN(weights)
    zeroed = Where(is_nan, zero, weights)
    y = MatMul({}, value)
}}"""


@pytest.mark.parametrize("weights", ["weights", "zeroed"])
def test_scores_that_are_not_finite(weights):
    pair = Pair(SPELT.format(weights), {"zero": np.float32(0)})
    mask = np.zeros((5, 1, 1, 200), "f")
    mask[0] = -np.inf
    mask[1] = np.finfo("f").min
    mask[2, ..., 170] = np.inf
    mask[3, ..., 50:] = -np.inf
    mask[3, ..., 190] = np.nan
    mask[4, ..., :150] = -np.inf
    for queries in (1, 2, 40):
        y = check(pair, "float", 5, 2, 2, queries, 200, 8, 8, mask=mask)
        assert np.isnan(y[[0, 2, 3]]).all() if weights == "weights" else not y[[0, 2, 3]].any()


@pytest.mark.parametrize("element", TOLERANCES)
def test_masked_values_that_are_not_finite_still_show(element):
    pair = attention(element, 2, 1, 16, 16, "is_causal = 1")
    value = normals(element, 1, 1, 150, 16)
    value[0, 0, 149, 3], value[0, 0, 70, 8] = np.nan, np.inf
    y = check(pair, element, 1, 2, 1, 150, 150, 16, 16, value=value).astype("f")
    assert np.isnan(y[0, :, 0]).sum() == 4


def test_a_row_that_counts_as_zeros_still_shows_nan_values():
    pair = Pair(SPELT.format("zeroed"), {"zero": np.float32(0)})
    mask, value = np.zeros((1, 1, 1, 200), "f"), normals("float", 1, 2, 200, 8)
    mask[..., 100] = value[0, 1, 7, 2] = np.nan
    for queries in (1, 2, 40):
        y = check(pair, "float", 1, 2, 2, queries, 200, 8, 8, mask=mask, value=value)
        assert np.isnan(y).sum() == np.count_nonzero(y) == queries


def test_the_float_status_hears_only_of_true_scores():
    pair = Pair(
        SPELT.format("weights").replace("Add(scores, mask)", "Div(mask, scores)"),
        {"zero": np.float32(0)},
        check_floats=True,
    )
    for value in (1, 3e38):
        query, key = np.full((1, 2, 3, 8), value, "f"), np.ones((1, 2, 5, 8), "f")
        check(pair, "float", 1, 2, 2, 3, 5, 8, 8, mask=np.ones((1, 1, 1, 5), "f"), query=query, key=key)
        assert repr(pair.gpu.float_status()) == repr(pair.cpu.float_status())
        assert bool(pair.gpu.float_status()) == (value != 1)


def test_a_narrow_query_with_a_wide_cache():
    text = """mixed (float16[1, 2, q, 24] narrow, float[1, 2, k, 24] key, bfloat16[1, 2, k, 24] short) => (float[] y) {
        query = Cast<to = 1>(narrow)
        value = Cast<to = 1>(short)
        y = Attention(query, key, value)
    }"""
    pair = Pair(text)
    for queries in (1, 40):
        narrow, key, short = operands("float", 1, 2, 2, queries, 50, 24, 24).values()
        pair.check(2e-5, narrow=narrow.astype(np.float16), key=key, short=short.astype(TYPES["bfloat16"]))


@pytest.mark.parametrize("element", ["float", "float16"])
def test_one_grid_serves_a_cache_as_it_grows(element):
    pair = attention(element, 3, 1, 32, 32)
    steps = set()
    for keys in (1, 256, 257, 700, 1300):
        check(pair, element, 1, 3, 1, 1, keys, 32, 32)
        steps.update(pair.steps("attention"))
    assert len(steps) == 1
    assert "grid=1x1x1" not in steps.pop()


def test_sequences_that_lie_side_by_side():
    file = encoder("tokens", "causal")
    gpu, cpu = (supple.load(file, device=device, skip_padding=True) for device in ("cuda", "cpu"))
    assert "ragged_attention" in gpu.inspect()
    for batch in BATCHES:
        assert_same(gpu.run(feeds_for(batch)), cpu.run(feeds_for(batch)))
