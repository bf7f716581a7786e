"""Keys that a mask hides from a whole block of queries are left out, with the same results."""

import numpy as np
import pytest
from graphs import load

LENGTH, LOWEST = 300, np.finfo(np.float32).min
GRAPH = """g (float[1,2,n,8] q, float[1,2,n,8] k, float[1,2,n,8] v, float[n,n] mask) => (float[] y) {
  t = Transpose<perm=[0,1,3,2]>(k)  s = MatMul(q, t)  m = Add(s, mask)  p = Softmax(m)  y = MatMul(p, v) }"""
QUERY, KEY = np.indices((LENGTH, LENGTH))
SEEN = {
    "causal": KEY <= QUERY,
    "a window": abs(KEY - QUERY) < 20,
    "padded on the left": KEY >= 140,
    "padded on the right": KEY < 70,
    "causal and padded, so that some see nothing": (KEY <= QUERY) & (KEY >= 100),
    "one far key": (KEY == 0) | ((KEY == LENGTH - 1) & (QUERY == 50)),
}


def check(mask, spoil=lambda feeds: None):
    random = np.random.default_rng(0)
    feeds = {name: random.standard_normal((1, 2, LENGTH, 8), np.float32) for name in "qkv"}
    feeds["mask"] = mask.astype(np.float32)
    spoil(feeds)
    fused = load(GRAPH)
    assert "attention" in fused.inspect("optimized")
    np.testing.assert_allclose(fused.run(feeds)["y"], load(GRAPH, optimize=False).run(feeds)["y"], atol=1e-5)


@pytest.mark.parametrize("hidden", [LOWEST, -np.inf, -3])
@pytest.mark.parametrize("kind", SEEN)
def test_each_kind_of_mask_gives_what_the_plain_operators_do(kind, hidden):
    check(np.where(SEEN[kind], 0, hidden))


@pytest.mark.parametrize("name", ["k", "v", "mask"])
def test_a_nan_is_passed_on_even_where_it_is_hidden(name):
    def spoil(feeds):
        feeds[name][..., 0 if name == "mask" else -1, -1] = np.nan

    check(np.where(SEEN["causal"], 0, LOWEST), spoil)
