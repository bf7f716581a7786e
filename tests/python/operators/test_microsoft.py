"""The operators of com.microsoft, against ONNX Runtime."""

import re

import numpy as np
import onnx
import pytest
from onnx import helper

import supple
from tests.python.operators.harness import (
    Case,
    assert_close,
    cases,
    check,
    check_refused,
    data,
    runtime,
    runtime_in_float32,
)


class MicrosoftCase(Case):
    def model(self, inputs, **form):
        model = super().model(inputs, **form)
        model.graph.node[-1].domain = (
            "" if self.operator == "SimplifiedLayerNormalization" else "com.microsoft"
        )
        model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
        return model


def runtime_with_sizes(model, feeds):
    """Some of ONNX Runtime's shape rules need fixed sizes, and none gives a type to the attention scores."""
    sized = onnx.ModelProto.FromString(model.SerializeToString())
    for info in sized.graph.input:
        for dimension, size in zip(info.type.tensor_type.shape.dim, feeds[info.name].shape, strict=True):
            dimension.dim_value = size
    for info in sized.graph.output[3:]:
        info.type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    return runtime(sized, feeds)


def case(operator, *runs, peer=runtime_with_sizes, outputs=1, **attributes):
    return MicrosoftCase(operator, 17, runs, peer, outputs, attributes)


def mild(*shape, seed=0, dtype=np.float32):
    """Small enough that a softmax has several terms that count."""
    return np.random.default_rng([seed, *shape]).uniform(-1, 1, shape).astype(dtype)


def int32(values):
    return np.array(values, np.int32)


def halves(*inputs):
    return [x.astype(np.float16) if x is not None and x.dtype == np.float32 else x for x in inputs]


CONV = [data(2, 4, 7, 6), mild(6, 2, 3, 3), data(6)]


@cases(
    case("Gelu", [data(3, 17)], [data(0, 2)]),
    case("BiasGelu", [data(2, 3, 17), data(17)], [data(1, 1, 5), data(5)]),
    case("BiasGelu", halves(data(3, 17), data(17)), peer=runtime_in_float32),
    case("FastGelu", [data(3, 17)]),
    case("FastGelu", [data(3, 17), data(17)]),
    case("QuickGelu", [data(3, 17)]),
    case("QuickGelu", [data(3, 17)], alpha=1.0),
    case("FusedMatMul", [data(2, 3, 4), data(4, 5)], [data(1, 1, 7), data(7, 2)], alpha=0.25),
    case("FusedMatMul", [data(2, 4, 3), data(2, 5, 4)], transA=1, transB=1),
    case("FusedMatMul", [data(4), data(5, 4)], transA=1, transB=1),
    case("FusedMatMul", [data(3, 2, 6, 4), data(2, 6, 4, 5)], transBatchA=1),
    case("FusedMatMul", [data(4, 2, 3), data(5, 2, 4)], transA=1, transB=1, transBatchA=1, transBatchB=1),
    case("TransposeMatMul", [data(3, 4), data(5, 4)], transB=1, alpha=2.0),
    case("FusedGemm", [data(3, 4), data(4, 5), data(5)], activation="Relu"),
    case(
        "FusedGemm", [data(4, 3), data(4, 5), data(5)], activation="LeakyRelu", activation_alpha=0.3, transA=1
    ),
    case(
        "FusedGemm",
        [mild(3, 4), mild(5, 4), data(3, 1)],
        activation="HardSigmoid",
        activation_alpha=0.3,
        activation_beta=0.4,
        transB=1,
        alpha=0.5,
        beta=2.0,
    ),
    case(
        "FusedGemm", [mild(3, 4), mild(4, 5)], activation="Selu", activation_alpha=1.5, activation_gamma=2.0
    ),
    case("FusedConv", CONV[:2], group=2),
    case("FusedConv", CONV, group=2, activation="Relu", pads=[1, 1, 1, 1], strides=[2, 1]),
    case("FusedConv", [*CONV, data(2, 6, 5, 4)], group=2, activation="Tanh"),
    case("FusedConv", CONV, group=2, activation="Clip", activation_params=[-1.0, 2.0]),
    case("FusedConv", CONV, group=2, activation="LeakyRelu", activation_params=[0.2]),
    case("FusedConv", CONV, group=2, activation="HardSigmoid", activation_params=[0.1, 0.4]),
    case("GridSample", [data(2, 3, 4, 5), mild(2, 3, 2, 2)], mode="bilinear", padding_mode="border"),
    case("Trilu", [data(2, 3, 4), np.array(1)], upper=0),
)
def test_fusions(case):
    check(case)


def embedding(batch, length, *, segments=True, mask=True, positions=None):
    rng = np.random.default_rng(batch)
    ids, kinds = (rng.integers(0, end, (batch, length), np.int32) for end in (11, 2))
    real = int32(np.arange(length) <= np.arange(batch)[:, None]) if mask else None
    segment_inputs = (kinds, data(2, 8)) if segments else (None, None)
    tables = [data(11, 8), data(9, 8), segment_inputs[1], data(8), mild(8)]
    return [ids, segment_inputs[0], *tables, real, positions]


@cases(
    case("SimplifiedLayerNormalization", [data(2, 3, 8), data(8)], [data(1, 1, 33), data(33)], epsilon=0.1),
    case("SimplifiedLayerNormalization", [data(2, 3, 8), data(3, 8)], axis=1, stash_type=1, outputs=2),
    case("SkipLayerNormalization", [data(2, 3, 8), mild(2, 3, 8), data(8)]),
    case("SkipLayerNormalization", [data(2, 3, 8), mild(1, 3, 8), data(8), mild(8)], epsilon=0.1),
    case("SkipLayerNormalization", [data(2, 3, 8), mild(3, 8), data(8), None, mild(8)]),
    case(
        "SkipLayerNormalization", [data(2, 3, 8), mild(2, 3, 8), data(8), mild(8), mild(8, seed=1)], outputs=4
    ),
    case("SkipLayerNormalization", halves(data(2, 3, 8), mild(2, 3, 8), data(8)), peer=runtime_in_float32),
    case("SkipSimplifiedLayerNormalization", [data(3, 8), mild(3, 8), data(8)], epsilon=0.1),
    case("SkipSimplifiedLayerNormalization", [data(2, 3, 8), mild(2, 3, 8), data(8), mild(8)], outputs=4),
    case("EmbedLayerNormalization", embedding(3, 5), embedding(1, 9), outputs=3, mask_index_type=1),
    case("EmbedLayerNormalization", embedding(2, 4, segments=False, mask=False), outputs=2, epsilon=0.1),
    case("EmbedLayerNormalization", embedding(2, 3, positions=int32([[4, 0, 8], [1, 1, 2]])), outputs=2),
    case("EmbedLayerNormalization", embedding(2, 3, positions=int32([[4, 0, 8]])), outputs=2),
)
def test_norms(case):
    check(case)


PADDED = int32([[1, 1, 1, 0, 0], [0, 1, 1, 1, 1]])
PROJECTED = [mild(2, 5, 6), mild(6, 24), mild(24)]
QKV = [mild(2, 3, 8), mild(2, 5, 8, seed=1), mild(2, 5, 12)]
SELF = [mild(2, 3, 8, seed=seed) for seed in range(3)]


def unpacked(model, feeds):
    """ONNX Runtime on the same heads laid side by side, since its CPU provider takes no packed ones."""
    parts = [[x] if x.ndim == 3 else np.moveaxis(x, 3, 0) for x in feeds.values()]
    inputs = [np.ascontiguousarray(x).reshape(*x.shape[:2], -1) for part in parts for x in part]
    plain = case("MultiHeadAttention", inputs, num_heads=2).model(inputs)
    return runtime(plain, {f"x{index}": x for index, x in enumerate(inputs)})


@cases(
    case("Attention", PROJECTED, [mild(1, 1, 4), mild(4, 12), mild(12)], num_heads=2),
    case("Attention", PROJECTED, num_heads=4, scale=0.9, unidirectional=1),
    case("Attention", [mild(2, 5, 6), mild(6, 28), mild(28)], num_heads=2, qkv_hidden_sizes=[8, 8, 12]),
    case("Attention", [*PROJECTED, int32([3, 5])], [*PROJECTED, int32([4, 5, 1, 2])], num_heads=2),
    case("Attention", [*PROJECTED, PADDED], [*PROJECTED, int32([[1], [1]])], num_heads=2),
    case("Attention", [*PROJECTED, PADDED], num_heads=2, mask_filter_value=-1.5),
    case("Attention", [*PROJECTED, int32(mild(2, 5, 5) > -0.5), None, mild(1, 2, 5, 5)], num_heads=2),
    case("Attention", [*PROJECTED, None, None, mild(2, 1, 5, 5)], num_heads=2),
    case(
        "Attention",
        [mild(2, 2, 6), *PROJECTED[1:], PADDED, mild(2, 2, 2, 3, 4)],
        [mild(2, 1, 6), *PROJECTED[1:], PADDED, mild(2, 2, 2, 4, 4)],
        [*PROJECTED, int32([[1] * 5, [1, 0, 1, 1, 0]]), mild(2, 2, 2, 0, 4)],
        num_heads=2,
        unidirectional=1,
        outputs=2,
    ),
    case("Attention", halves(*PROJECTED, PADDED), num_heads=2, peer=runtime_in_float32),
    case("MultiHeadAttention", QKV, SELF, num_heads=2),
    case("MultiHeadAttention", [*QKV, mild(28)], num_heads=4, scale=0.9),
    case("MultiHeadAttention", [*QKV, None, int32([2, 5])], num_heads=2),
    case("MultiHeadAttention", [*QKV, None, PADDED, mild(1, 2, 3, 5)], num_heads=2, mask_filter_value=-2.0),
    case("MultiHeadAttention", [*QKV, None, int32(mild(2, 3, 5) > -0.5)], num_heads=2),
    case("MultiHeadAttention", [QKV[0], mild(2, 2, 5, 4), mild(2, 2, 5, 4, seed=1), mild(24)], num_heads=2),
    case("MultiHeadAttention", SELF, [mild(2, 1, 8), *QKV[1:]], QKV, num_heads=2, unidirectional=1),
    case(
        "MultiHeadAttention",
        *([*SELF, mild(24), None, None, mild(2, 2, past, 4), mild(2, 2, past, 4, seed=1)] for past in (4, 1)),
        num_heads=2,
        unidirectional=1,
        outputs=3,
    ),
    case("MultiHeadAttention", [*SELF, None, None, mild(2, 2, 3, 3)], num_heads=2, outputs=4),
    case("MultiHeadAttention", [mild(2, 3, 2, 3, 4)], num_heads=2, peer=unpacked),
    case("MultiHeadAttention", [QKV[0], mild(2, 5, 2, 2, 4)], num_heads=2, peer=unpacked),
)
def test_attention(case):
    check(case)


def angles(pairs):
    return [function(data(12, pairs)) for function in (np.cos, np.sin)]


IDS = np.array([[3, 0, 11], [5, 6, 7]])


@cases(
    case("RotaryEmbedding", [data(2, 3, 16), IDS, *angles(4)], [data(1, 1, 8), IDS[:1, :1], *angles(2)]),
    case("RotaryEmbedding", [data(2, 3, 16), np.array([4]), *angles(4)], interleaved=1),
    case("RotaryEmbedding", [data(2, 4, 3, 8), IDS, *angles(4)], scale=1.0),
    case("RotaryEmbedding", [data(2, 3, 16), IDS, *angles(2)], num_heads=2, rotary_embedding_dim=4),
    case("RotaryEmbedding", [data(2, 3, 16), IDS, *angles(4)], is_packed_batching=1),
)
def test_rotary_embedding(case):
    check(case)


def grouped(new, past, lengths=None, *rest, packed=False):
    """4 heads of queries and 2 of keys, 16 wide. `lengths` count the new tokens; by default no row is padded."""
    lengths = lengths or [(past or 0) + new] * 2
    operands = [mild(len(lengths), new, width, seed=seed) for seed, width in enumerate((64, 32, 32))]
    if packed:
        operands = [np.concatenate(operands, axis=2), None, None]
    caches = [None if past is None else mild(len(lengths), 2, past, 16, seed=seed) for seed in (3, 4)]
    for cache in caches if past else ():
        for row, length in zip(cache, lengths, strict=True):
            row[:, max(length - new, 0) :] = 0  # What lies past a row's end is not specified.
    return [*operands, *caches, int32(lengths) - 1, int32(max(lengths)), *rest]


def group_query(*runs, **attributes):
    return case("GroupQueryAttention", *runs, num_heads=4, kv_num_heads=2, outputs=3, **attributes)


def usual_calls(*rest, **options):
    """A prompt, a later token, a later chunk, rows of different lengths, and a cache with room to spare."""
    calls = [(5, 0, None), (1, 6, None), (3, 4, [7]), (1, 6, [7, 3]), (1, 9, [4, 2]), (4, 9, [4, 4])]
    return [grouped(*call, *rest, **options) for call in calls]


@cases(
    group_query(*usual_calls()),
    group_query(grouped(5, None)),
    group_query(*usual_calls(packed=True), scale=0.9, softcap=1.5),
    group_query(*usual_calls(), local_window_size=2),
    group_query(*usual_calls(), causal=0),
    group_query(*usual_calls(*angles(8)), do_rotary=1),
    group_query(*usual_calls(*angles(8), packed=True), do_rotary=1, rotary_interleaved=1),
    group_query(
        grouped(1, 6, None, *angles(8), IDS[:, :1]), grouped(3, 0, [3], *angles(8), IDS[1:]), do_rotary=1
    ),
    group_query(grouped(3, 0, None, *angles(8), IDS), do_rotary=1),
    group_query(grouped(3, 4, [7], None, None, None, mild(1, 4, 3, 7))),
    group_query(grouped(1, 4, [5, 2], None, None, None, mild(2, 1, 1, 5))),
    group_query(*usual_calls(), smooth_softmax=1),
    group_query(*usual_calls(None, None, None, None, mild(4))),
    group_query(halves(*grouped(1, 6)), peer=runtime_in_float32),
)
def test_group_query_attention(case):
    check(case)


@pytest.mark.parametrize("room", [0, 12], ids=["growing", "with room to spare"])
def test_a_carried_cache_is_written_in_place(room):
    first = grouped(4, room, [4, 4])
    model = group_query(first).model(first, sizes="fixed")
    for info in model.graph.input[:5]:
        info.type.tensor_type.shape.dim[-2].dim_param = "past" if info.name in ("x3", "x4") else "new"
    loaded = supple.load(model.SerializeToString())
    with loaded.context(carry={"y1": "x3", "y2": "x4"}) as context:
        caches = first[3:5]
        context.state["x3"], context.state["x4"] = caches
        for new, lengths in [(4, [4, 4]), (1, [5, 2]), (1, [6, 3]), (1, [7, 4]), (1, [8, 5])]:
            feeds = {
                f"x{index}": x for index, x in enumerate(grouped(new, 0, lengths)) if index not in (3, 4)
            }
            feeds["x1"] += lengths[0] / 8
            with loaded.trace() as trace:
                actual = context.run(feeds)["y0"]
            expected, *caches = runtime(model, feeds | {"x3": caches[0], "x4": caches[1]})
            assert_close(actual, expected)
        assert_close(context.state["x3"][0], caches[0][0])
        assert_close(context.state["x3"][1, :, :5], caches[0][1, :, :5])
    copied = [int(count) for line in trace.lines for count in re.findall(r"^copy .*elements=(\d+)", line)]
    assert max(copied) == feeds["x1"].size


def test_a_padded_prompt_is_right_at_its_real_tokens():
    inputs = grouped(5, 0, [5, 2])
    model = group_query(inputs).model(inputs)
    feeds = {f"x{index}": x for index, x in enumerate(inputs)}
    actual, expected = supple.load(model.SerializeToString()).run(feeds)["y0"], runtime(model, feeds)[0]
    real = np.arange(5) < [[5], [2]]
    np.testing.assert_allclose(actual[real], expected[real], atol=1e-6)


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (case("BiasGelu", [data(3, 4), data(3)]), "bias"),
        (case("SkipLayerNormalization", [data(2, 3, 8), data(2, 3, 8), data(7)]), "gamma"),
        (case("EmbedLayerNormalization", embedding(1, 10)), "9"),
        (case("Attention", [mild(2, 5, 6), mild(6, 25)], num_heads=2), "do not divide"),
        (case("Attention", [*PROJECTED, int32([1, 2, 3])], num_heads=2), "mask"),
        (case("MultiHeadAttention", QKV, num_heads=3), "3 equal parts"),
        (case("MultiHeadAttention", [*QKV, None, None, mild(1, 2, 3, 4)], num_heads=2), "attention_bias"),
        (case("RotaryEmbedding", [data(2, 3, 16), IDS + 1, *angles(4)]), "12"),
        (group_query([*grouped(1, 6)[:5], int32([6, 7]), int32(7)]), "index 7"),
        (group_query([*grouped(1, 6)[:5], int32([-1, 6]), int32(7)]), "index -"),
        (group_query([*grouped(1, 6)[:6], int32(9)]), "total_sequence_length is 9"),
        (group_query(grouped(1, 6), do_rotary=1), "cos_cache"),
    ],
    ids=str,
)
def test_bad_inputs_are_refused(case, message):
    check_refused(case, message)


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (case("Attention", PROJECTED, num_heads=2, do_rotary=1), "do_rotary"),
        (case("Attention", PROJECTED, num_heads=2, past_present_share_buffer=1), "share_buffer"),
        (case("Attention", [*PROJECTED, int32(np.ones((2, 1, 8, 8)))], num_heads=2), "4 dimensions"),
        (case("MultiHeadAttention", [*QKV, *[None] * 5, int32(0)], num_heads=2), "past_sequence_length"),
        (case("RotaryEmbedding", [data(2, 3, 16), IDS, *angles(4)], scale=2.0), "scale"),
        (case("FusedConv", CONV, group=2, activation="Wobble"), "Wobble"),
        (group_query(grouped(1, 6), k_quant_type="PER_TENSOR"), "k_quant_type"),
        (group_query(grouped(1, 6), sliding_window_cache=1), "sliding_window_cache"),
        (group_query(grouped(1, 6), qk_output=1), "output_qk"),
        (group_query(grouped(1, 6, None, *[None] * 7, mild(16), mild(16))), "q_norm_weight"),
    ],
    ids=str,
)
def test_what_is_not_done_is_named_at_load(case, message):
    with pytest.raises(supple.UnsupportedError, match=message):
        supple.load(case.model(case.runs[0]).SerializeToString())
