import numpy as np

from tests.python.operators.harness import case, cases, check, data, ints, runtime, runtime_in_float32

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
HIDDEN = 3


def layer(operator, time, batch, directions, lengths=None, dtype=np.float32):
    def weights(*shape):
        return data(*shape, dtype=dtype, low=-1, high=1)

    width = GATES[operator] * HIDDEN
    state = weights(directions, batch, HIDDEN)
    inputs = [weights(time, batch, 2), weights(directions, width, 2), weights(directions, width, HIDDEN)]
    inputs += [weights(directions, 2 * width), lengths and ints(*lengths, dtype=np.int32), state]
    return inputs + ([-state, weights(directions, 3 * HIDDEN)] if operator == "LSTM" else [])


def recurrent(operator, *runs, opset=14, peer=runtime, **attributes):
    outputs = 3 if operator == "LSTM" else 2
    return case(operator, opset, *runs, hidden_size=HIDDEN, outputs=outputs, peer=peer, **attributes)


def batch_first(model, feeds):
    """ONNX Runtime has only the layout with time first."""
    model = type(model).FromString(model.SerializeToString())
    next(a for a in model.graph.node[0].attribute if a.name == "layout").i = 0
    y, *states = runtime(
        model, {k: x.swapaxes(0, 1) if k in ("x0", "x5", "x6") else x for k, x in feeds.items()}
    )
    return [np.moveaxis(y, 2, 0), *(state.swapaxes(0, 1) for state in states)]


def no_steps(model, feeds):
    return [np.zeros((0, *feeds["x5"].shape), np.float32), feeds["x5"]]


@cases(
    *(
        recurrent(operator, *runs, direction=direction)
        for operator in GATES
        for direction, count in [("forward", 1), ("reverse", 1), ("bidirectional", 2)]
        for runs in [
            [layer(operator, 4, 2, count), layer(operator, 1, 1, count), layer(operator, 6, 3, count)],
            [layer(operator, 4, 3, count, (2, 4, 1)), layer(operator, 1, 1, count, (1,))],
        ]
    ),
    *(recurrent(operator, layer(operator, 3, 2, 1)[:3], opset=7, clip=0.3) for operator in GATES),
    *(
        recurrent(
            operator,
            [
                x.swapaxes(0, 1) if i in (0, 5, 6) else x
                for i, x in enumerate(layer(operator, 4, 5, 2, (1, 2, 3, 4, 4)))
            ],
            layout=1,
            direction="bidirectional",
            peer=batch_first,
        )
        for operator in GATES
    ),
    *(
        recurrent("LSTM", layer("LSTM", 3, 2, 1, dtype=t), peer=runtime_in_float32)
        for t in (np.float16, np.float64)
    ),
    recurrent("GRU", layer("GRU", 3, 2, 1), linear_before_reset=1),
    recurrent("GRU", layer("GRU", 0, 2, 1), peer=no_steps),
    recurrent("LSTM", layer("LSTM", 3, 2, 1), input_forget=1),
    recurrent(
        "LSTM",
        layer("LSTM", 3, 2, 2),
        direction="bidirectional",
        activations=["HardSigmoid", "LeakyRelu", "Softsign", "Sigmoid", "ScaledTanh", "Affine"],
        activation_alpha=[0.3, 0.1, 1.5, 0.7],
        activation_beta=[0.4, 0.6, 0.2],
    ),
)
def test_recurrent_layers(case):
    check(case)


def step(batch, queries, past, mask=None):
    """Four heads of queries share two of keys."""
    inputs = [data(batch, queries, 4 * 5), data(batch, queries, 2 * 5), data(batch, queries, 2 * 3)]
    return [*inputs, mask, data(batch, 2, past, 5), data(batch, 2, past, 3)]


@cases(
    case(
        "Attention",
        23,
        step(1, 4, 0),
        step(1, 1, 4),
        step(3, 2, 5),
        q_num_heads=4,
        kv_num_heads=2,
        is_causal=1,
        outputs=3,
    ),
    case(
        "Attention",
        24,
        step(2, 3, 1, np.array([[1, 0, 1, 1], [0, 0, 0, 0], [0, 1, 1, 0]], bool)),
        step(1, 2, 3, np.array([[1, 1]], bool)),
        q_num_heads=4,
        kv_num_heads=2,
        softcap=2.0,
        outputs=3,
    ),
    case(
        "Attention",
        25,
        *(
            [data(2, 2, n, 4), data(2, 1, 6, 4), data(2, 1, 6, 3), None, None, None, ints(5, 2)]
            for n in (3, 1)
        ),
        is_causal=1,
        left_window_size=2,
    ),
    *(
        case(
            "LinearAttention",
            29,
            *(
                [
                    data(b, t, queries * 3),
                    data(b, t, 6) / 4,
                    data(b, t, heads * 5),
                    data(b, heads, 3, 5),
                    -abs(data(b, t, decays)),
                    data(b, t, rates) / 4,
                ]
                for b, t, decays, rates in [(2, 4, heads, 1), (1, 1, heads * 3, heads), (1, 0, heads, heads)]
            ),
            q_num_heads=queries,
            kv_num_heads=2,
            v_num_heads=stated,
            outputs=3,
        )
        for queries, heads, stated in [(4, 2, 0), (2, 6, 6)]
    ),
    case("Attention", 23, [data(1, 1, 2, 3, dtype=np.float64)] * 3, scale=0.25),
    case(
        "Attention",
        23,
        [np.full((1, 1, 2, 3), np.nan, np.float32), data(1, 1, 2, 3), data(1, 1, 2, 3), data(2, 2)],
    ),
    *(
        case(
            "RotaryEmbedding",
            23,
            [data(2, 3, 12), data(9, 2), -data(9, 2), np.int64([[0, 1, 2], [6, 7, 8]])],
            [data(1, 1, 8), data(4, 2), -data(4, 2), np.int64([[3]])],
            num_heads=2,
            rotary_embedding_dim=4,
            interleaved=interleaved,
        )
        for interleaved in (0, 1)
    ),
)
def test_attention(case):
    check(case)
