import numpy as np
import pytest

from tests.python.gpu.matrix_support import Pair, integers

WINOGRAD_ERROR = 1e-3  # Of the CPU.


def check_conv(element, channels, filter_shape, attributes, inputs, is_constant=True):
    """With a bias, a residual that is the same for all positions, and a Relu. `inputs` lack the channels."""
    outputs, *rest = filter_shape
    axes = ", ".join("dhwv"[: len(rest) - 1])
    values = {"w": integers(element, *filter_shape), "bias": integers(element, outputs)}
    given = "" if is_constant else f", {element}{list(filter_shape)} w, {element}[{outputs}] bias"
    shift = integers(element, outputs, *[1] * (len(rest) - 1), seed=1)
    text = f"""conv ({element}[n, {channels}, {axes}] x, {element}{list(shift.shape)} shift{given}) => ({element}[] y) {{
        c = Conv{f"<{attributes}>" if attributes else ""}(x, w, bias)
        s = Add(c, shift)
        y = Relu(s)
    }}"""
    pair = Pair(text, values if is_constant else {})
    for batch, *spatial in inputs:
        x = integers(element, batch, channels, *spatial)
        pair.check(WINOGRAD_ERROR, x=x, shift=shift, **({} if is_constant else values))
    return pair


CONVS = {
    "square": (16, (72, 16, 3, 3), "pads = [1, 1, 1, 1]", [(1, 1, 1), (1, 7, 9), (2, 15, 16)]),
    "stem": (3, (20, 3, 7, 7), "pads = [3, 2, 1, 0], strides = [2, 3]", [(2, 17, 19)]),
    "pointwise": (13, (20, 13, 1, 1), "", [(1, 1, 1), (2, 5, 7)]),
    "strided_pointwise": (16, (20, 16, 1, 1), "strides = [2, 2]", [(2, 5, 7)]),
    "groups": (18, (15, 6, 2, 3), "group = 3, dilations = [3, 2], pads = [4, 0, 0, 5]", [(2, 6, 7)]),
    "pointwise_groups": (24, (18, 8, 1, 1), "group = 3", [(2, 3, 3)]),
    "line": (8, (9, 8, 5), "pads = [7, 7], dilations = [2]", [(3, 50)]),
    "volume": (8, (9, 8, 2, 3, 2), "pads = [1, 0, 1, 0, 1, 1], strides = [1, 2, 1]", [(2, 3, 6, 4)]),
    "four_axes": (2, (3, 2, 2, 1, 2, 2), "", [(2, 3, 2, 3, 4)]),
    "deep": (256, (20, 256, 3, 3), "pads = [1, 1, 1, 1]", [(1, 4, 4)]),
    "depthwise": (16, (16, 1, 3, 3), "group = 16, pads = [1, 1, 1, 1], strides = [2, 1]", [(2, 9, 7)]),
    "long_depthwise": (7, (7, 1, 9), "group = 7, pads = [8, 0]", [(2, 20)]),
    "small_groups": (9, (6, 3, 2, 2), "group = 3, dilations = [2, 1]", [(2, 5, 4)]),
    "multiplier": (4, (8, 1, 3, 3), "group = 4", [(1, 5, 4)]),
}


@pytest.mark.parametrize("element", ["float", "float16"])
@pytest.mark.parametrize("name", CONVS)
def test_convolutions(element, name):
    check_conv(element, *CONVS[name])


@pytest.mark.parametrize("name", ["stem", "pointwise", "groups", "depthwise", "small_groups"])
def test_a_filter_that_is_an_input(name):
    check_conv("float16", *CONVS[name], is_constant=False)


@pytest.mark.hardware
@pytest.mark.parametrize("element", ["float", "float16", "bfloat16"])
@pytest.mark.parametrize("outputs", [24, 64, 256])
def test_convolutions_that_fill_a_gpu(element, outputs):
    inputs = [(1, 7, 7), (1, 56, 56), (16, 57, 55)]
    check_conv(element, 64, (outputs, 64, 3, 3), "pads = [1, 1, 1, 1]", inputs)


@pytest.mark.parametrize("groups", [1, 4])
def test_a_filter_of_any_size(groups):
    text = (
        f"any (float[n, c, h] x, float[m, k, taps] w) => (float[] y) {{ y = Conv<group = {groups}>(x, w) }}"
    )
    pair = Pair(text)
    for channels, outputs, taps in [(4, 4, 1), (16, 8, 3), (20, 12, 2), (0, 4, 2)]:
        pair.check(
            x=integers("float", 2, channels, 9), w=integers("float", outputs, channels // groups, taps)
        )


@pytest.mark.parametrize(("data", "weights"), [("float", "float16"), ("float16", "float")])
@pytest.mark.parametrize("groups", [1, 12])
def test_an_input_and_a_filter_of_different_types(data, weights, groups):
    text = f"""mixed ({data}[1, 12, 9] x, {weights}[12, {12 // groups}, 3] w) => (float[] y) {{
        wide_x = Cast<to = 1>(x)
        wide_w = Cast<to = 1>(w)
        y = Conv<group = {groups}, pads = [1, 1]>(wide_x, wide_w)
    }}"""
    Pair(text).check(x=integers(data, 1, 12, 9), w=integers(weights, 12, 12 // groups, 3))


@pytest.mark.parametrize(
    "node", ["Conv<pads = [1, 1]>(x, w)", "Conv<group = 8>(x, each)", "MaxPool<kernel_shape = [3]>(x)"]
)
def test_an_input_that_is_aligned_only_to_its_element(node):
    text = f"""unaligned (float16[81] flat) => (float16[] y) {{
        cut = Slice(flat, one, end)
        shaped = Reshape(cut, shape)
        x = Transpose<perm = [0, 2, 1]>(shaped)
        y = {node}
    }}"""
    constants = {"one": [1], "end": [81], "shape": [1, 10, 8]}
    constants |= {"w": integers("float16", 4, 8, 3), "each": integers("float16", 8, 1, 3)}
    Pair(text, constants).check(flat=integers("float16", 81))


@pytest.mark.parametrize(("element", "channels"), [("float", 6), ("float16", 16), ("bfloat16", "c")])
@pytest.mark.parametrize(
    "node",
    [
        "MaxPool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]>",
        "AveragePool<kernel_shape = [2, 8], dilations = [2, 1], pads = [1, 3, 0, 2]>",
        "AveragePool<kernel_shape = [3, 2], strides = [3, 3], pads = [1, 0, 0, 0], ceil_mode = 1, count_include_pad = 1>",
    ],
    ids=["max", "average", "average_with_padding"],
)
def test_pooling(element, channels, node):
    pair = Pair(f"pool ({element}[n, {channels}, h, w] x) => ({element}[] y) {{ y = {node}(x) }}")
    x = integers(element, 2, 5 if channels == "c" else channels, 9, 10)
    x[0, 0, 3, 3], x[1, 1] = np.nan, -np.inf
    pair.check(1e-6, x=x)
