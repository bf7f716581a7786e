import re

import numpy as np
import pytest

import supple
from tests.python.graphs import floats, load

CACHE = """g (float[b,2,p,3] past_0, float[b,2,n,3] new, float[b] count, int64[1] index)
        => (float[b,2,t,3] present_0, float[b] next, float[b,2,1,3] sum, float[1] picked)
        <int64[1] axis = {2}, float one = {1}> {
    present_0 = Concat<axis=2>(past_0, new)  sum = ReduceSum(present_0, axis)
    next = Add(count, one)  picked = Gather(next, index) }"""
CARRY = {"present_*": "past_*", "next": "count"}
RANDOM = np.random.default_rng(0)


def tokens(count, batch=2):
    return RANDOM.integers(-9, 9, (batch, 2, count, 3)).astype(np.float32)


def started(**options):
    model = load(CACHE, **options)
    context = model.context(carry=CARRY)
    history = tokens(2)
    context.run({"past_0": tokens(0), "new": history, "count": floats(0, 10), "index": [0]})
    return model, context, history


def step(context, history, count=1, **options):
    new = tokens(count, len(history))
    outputs = context.run({"new": new, "index": [0]}, **options)
    history = np.concatenate([history, new], 2)
    if "sum" in outputs:
        np.testing.assert_array_equal(outputs["sum"], history.sum(2, keepdims=True))
    return history, outputs


@pytest.mark.parametrize("optimize", [True, False])
def test_a_cache_grows_past_its_room_and_keeps_every_entry(optimize):
    _, context, history = started(optimize=optimize)
    for count in [1] * 70 + [0, 200, 1]:
        history, outputs = step(context, history, count)
        assert list(outputs) == ["sum", "picked"]
    np.testing.assert_array_equal(context.state["past_0"], history)
    assert context.state["count"].tolist() == [74, 84]


def test_appends_in_place_and_copies_only_what_is_new(device):
    model, context, history = started()
    with model.trace() as trace:
        for _ in range(3):
            history, _ = step(context, history)
    appends = [line for line in trace.lines if line.startswith("copy") and "Concat" in line]
    assert len(appends) == 3
    assert all(re.search(r"inputs=\[address=\w+ size=48\]", line) for line in appends)
    assert device != "cpu" or all("elements=12 " in line for line in appends)
    assert len({re.search(r"outputs=\[address=(\w+)", line)[1] for line in appends}) == 1


def test_a_failed_run_leaves_the_state_as_it_was():
    _, context, history = started()
    for more in [{}, {"past_0": tokens(5), "count": floats(7, 7)}]:
        with pytest.raises(supple.RunError, match="index 9"):
            context.run({"new": tokens(100), "index": [9], **more})
        np.testing.assert_array_equal(context.state["past_0"], history)
        assert context.state["count"].tolist() == [1, 11]
    step(context, history)


def test_a_carried_output_is_a_copy_when_asked_for():
    _, context, history = started()
    history, outputs = step(context, history, outputs=["present_0", "next"])
    np.testing.assert_array_equal(outputs["present_0"], history)
    assert outputs["next"].tolist() == [2, 12]
    outputs["present_0"][:] = outputs["next"][:] = 0
    step(context, history)
    assert context.state["count"].tolist() == [3, 13]


def test_feeding_or_setting_replaces_the_state_without_keeping_the_array():
    _, context, _ = started()
    past, new = tokens(4, 3), tokens(1, 3)
    history = np.concatenate([past, new], 2)
    context.run({"past_0": past, "new": new, "count": floats(1, 2, 3), "index": [0]})
    past[:] = 99
    step(context, history)

    history = tokens(7, 3)
    context.state["past_0"] = given = history.copy()
    given[:] = 99
    step(context, history)


def test_selects_rows_for_beam_search():
    _, context, history = started()
    context.select([1, 0, 1])
    step(context, history[[1, 0, 1]])
    assert context.state["count"].tolist() == [12, 2, 12]
    with pytest.raises(supple.InputError, match=r"row 3 is outside \[0, 3\)"):
        context.select([0, 3])
    assert context.state["count"].tolist() == [12, 2, 12]


def test_a_copy_goes_its_own_way_and_reset_forgets():
    _, context, history = started()
    twin = context.copy()
    step(context, history, 3)
    step(twin, history, 1)
    context.reset()
    assert dict(context.state) == {}
    with pytest.raises(supple.InputError, match='"past_0" is missing'):
        step(context, history)
    assert set(twin.state) == {"past_0", "count"}


def test_an_output_with_no_elements_leaves_its_state():
    context = load(
        "g (float[n] s, float[m] x) => (float[m] t, float[n] y) { t = Identity(x)  y = Neg(s) }"
    ).context({"t": "s"})
    assert context.run({"s": floats(1, 2), "x": floats()})["y"].tolist() == [-1, -2]
    assert context.run({"x": floats(5)})["y"].tolist() == [-1, -2]
    assert context.run({"x": floats()})["y"].tolist() == [-5]
    assert context.state["s"].tolist() == [5]


@pytest.mark.parametrize(
    ("carry", "message"),
    [
        ({"gone_*": "past_*"}, "matches no output"),
        ({"present_*": "old_*"}, 'no input "old_0"'),
        ({"present_*": "past_0"}, "same number"),
    ],
)
def test_refuses_a_pattern_that_does_not_fit(carry, message):
    with pytest.raises(supple.InputError, match=message):
        load(CACHE).context(carry=carry)


def test_refuses_to_carry_an_output_that_its_input_cannot_take():
    context = load(CACHE).context(carry={"sum": "count"})
    with pytest.raises(supple.InputError, match='"count" has shape'):
        context.run({"past_0": tokens(1), "new": tokens(1), "count": floats(0, 0), "index": [0]})


def test_carry_between_two_types_is_refused_at_once():
    with pytest.raises(supple.InputError, match="carry"):
        load("g (float[1] x) => (int64[1] y) { y = Cast<to=7>(x) }").context(carry={"y": "x"})
