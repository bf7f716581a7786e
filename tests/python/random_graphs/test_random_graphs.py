"""Random graphs give the same results optimised, unoptimised, reused, fresh and in ONNX's reference.

SUPPLE_RANDOM_GRAPHS sets how many graphs to try, and SUPPLE_FIRST_SEED where to start. To see the graph of a
failure, run that one seed: it is printed in ONNX's text form.
"""

import os

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

import supple

from .chooser import SYMBOLS, Chooser
from .comparison import assert_close, reference_results
from .generator import CONTROL, REWRITTEN, generate
from .hazards import HAZARDS
from .quantized import MatMulNBits

FIRST = int(os.environ.get("SUPPLE_FIRST_SEED", "0"))
SEEDS = range(FIRST, FIRST + int(os.environ.get("SUPPLE_RANDOM_GRAPHS", "2000")))
BATCH = 100


def outcome(model: supple.Model, feeds: dict) -> dict | supple.Error:
    try:
        return model.run(feeds)
    except (supple.InputError, supple.RunError) as error:
        return error


def launches(model: supple.Model, feeds: dict, kernel: str) -> bool:
    with model.profile() as profile:
        model.run(feeds)
    return any(each.name == kernel for each in profile.kernels)


def with_special_floats(g: Chooser, feeds: dict) -> dict:
    """Parameters get no infinity, since its product with a tiny number or with 0 is a matter of rounding."""
    feeds = {name: array.copy() for name, array in feeds.items()}
    for x in g.inputs:
        array = feeds[x.name]
        if array.dtype.kind == "f" and array.size and g.chance(0.4):
            specials = [np.nan, -0.0] + [np.inf, -np.inf] * (x not in g.parameters)
            array.flat[g.dice.randrange(array.size)] = g.one_of(*specials)
    return feeds


def with_odd_size(g: Chooser, feeds: dict) -> dict:
    """One input breaks with the others on a named size, which may still broadcast."""
    places = [(x, axis) for x in g.inputs for axis, size in enumerate(x.shape) if isinstance(size, str)]
    if not places:
        return feeds
    x, axis = g.one_of(*places)
    shape = list(feeds[x.name].shape)
    shape[axis] = g.one_of(1, 1, shape[axis] + 1)
    return feeds | {x.name: g.random(shape, x.dtype)}


def check_carried_state(g: Chooser, model: supple.Model, plain: supple.Model, tolerance: float) -> None:
    """A context that keeps its state agrees with feeding the outputs back."""
    sizes = {name: g.one_of(1, 2, 3) for name in SYMBOLS} | {"past": g.one_of(0, 1, 3)}
    context = model.context(carry={y.name: x.name for y, x in g.carried})
    state = {}
    for step in range(4):
        feeds = g.feeds(**sizes)
        expected = plain.run(feeds | state)
        actual = context.run(
            {name: feeds[name] for name in feeds if name not in state}, outputs=list(expected)
        )
        assert_close(actual, expected, tolerance, f"carried against fed back, step {step} with {sizes}")
        # An output with no elements leaves its state as it was.
        before = feeds | state
        state = {x.name: expected[y.name] if expected[y.name].size else before[x.name] for y, x in g.carried}


def check_other_precision(data: bytes, precision: str, optimize: bool, feeds: dict, expected: dict) -> bool:
    """Gives whether the results are close. Not all can be: rounding may tip a comparison."""
    actual = outcome(supple.load(data, threads=1, precision=precision, optimize=optimize), feeds)
    if not isinstance(actual, dict):
        return False
    assert [array.dtype for array in actual.values()] == [array.dtype for array in expected.values()]
    try:
        assert_close(actual, expected, 0.1 if precision == "bfloat16" else 2e-2, precision)
    except AssertionError:
        return False
    return True


def check(g: Chooser, proto: onnx.ModelProto) -> int:
    """Gives the number of calls that the reference could check."""
    data = proto.SerializeToString()
    optimised, plain = (
        supple.load(data, threads=g.one_of(1, 1, 2)),
        supple.load(data, threads=1, optimize=False),
    )
    reference = ReferenceEvaluator(proto, new_ops=[MatMulNBits])
    tolerance = 2e-2 if any(x.dtype == np.float16 for x in g.values) else 1e-3

    choices = [(2, 3, 4, 5), (1, 1, 2, 3), (0, 1, 2)]
    calls = [{name: g.one_of(*sizes) for name in (*SYMBOLS, "past")} for sizes in choices]
    if g.chance(0.2):  # Past a vector's and a tile's length.
        calls[1][g.one_of(*calls[1])] = g.one_of(9, 17, 20)
    calls = [g.feeds(**sizes) for sizes in calls]
    usual = calls[0]
    g.dice.shuffle(calls)
    checked, kept = 0, []
    for number, feeds in enumerate(calls):
        what = f"call {number} with {[array.shape for array in feeds.values()]}"
        expected = plain.run(feeds)
        if (truth := reference_results(reference, feeds)) is not None:
            assert_close(expected, truth, tolerance, f"unoptimised against the reference, {what}")
            checked += 1
        kept.append((optimised.run(feeds), expected, f"optimised against unoptimised, {what}"))

    unusual = {"special": with_special_floats(g, usual), "odd": with_odd_size(g, usual)}
    if g.has_masks and launches(optimised, usual, "locate"):
        del unusual["special"]  # Hidden tokens are left out, and a NaN in one is not passed on.
    for kind, feeds in unusual.items():
        what = f"the {kind} call with {[array.shape for array in feeds.values()]}"
        actual, expected = outcome(optimised, feeds), outcome(plain, feeds)
        if isinstance(expected, dict):
            assert isinstance(actual, dict), f"only the optimised model fails {what}: {actual}"
            kept.append((actual, expected, f"optimised against unoptimised, {what}"))
        elif "is outside" not in str(expected):  # A bad index is no error once its result proves unused.
            assert not isinstance(actual, dict), f"only the unoptimised model fails {what}: {expected}"

    if g.carried:
        check_carried_state(g, optimised, plain, tolerance)
    again = g.one_of(*calls)
    fresh = supple.load(data, threads=1).run(again)
    assert_close(optimised.run(again), fresh, tolerance, "reused against fresh")
    if len(fresh) > 1 and g.chance(0.3):
        name = g.one_of(*fresh)
        assert_close(optimised.run(again, [name]), {name: fresh[name]}, tolerance, "one output against all")
    for feeds in calls:  # No output may lie in an input's memory.
        for array in feeds.values():
            array.fill(1)
    for actual, expected, what in kept:  # Only now, since later runs must leave them alone.
        assert_close(actual, expected, tolerance, what)
    return checked


def check_seed(seed: int, steps=()) -> int:
    g, outputs = generate(seed, steps)
    proto = g.model(outputs)
    try:
        return check(g, proto)
    except Exception as error:
        print(onnx.printer.to_text(proto))
        raise AssertionError(f"seed {seed}") from error


@pytest.mark.parametrize("first", SEEDS[::BATCH])
def test_random_graphs_agree(first):
    seeds = range(first, min(first + BATCH, SEEDS.stop))
    checked = sum(map(check_seed, seeds))
    assert checked >= len(seeds), "the reference must have checked at least a third of the calls"


@pytest.mark.parametrize("hazard", HAZARDS, ids=lambda step: step.__name__)
def test_each_kind_of_hard_case_agrees_before_and_after_each_pattern(hazard):
    patterns = REWRITTEN | CONTROL
    pairs = [pair for pattern in patterns for pair in [(hazard, pattern), (pattern, hazard)]]
    assert sum(check_seed(FIRST + number, pair) for number, pair in enumerate(pairs)) >= len(pairs)


@pytest.mark.parametrize("first", SEEDS[:: 4 * BATCH])
def test_random_graphs_stay_close_at_other_precisions(first):
    close = {}
    for seed in range(first, first + BATCH):
        g, outputs = generate(seed)
        data = g.model(outputs).SerializeToString()
        feeds = g.feeds(**{name: g.one_of(1, 2, 3, 17) for name in (*SYMBOLS, "past")})
        expected = supple.load(data, threads=1).run(feeds)
        for precision in ("float16", "bfloat16", "float32"):
            close[seed, precision] = check_other_precision(data, precision, g.chance(0.7), feeds, expected)
    far = [case for case, is_close in close.items() if not is_close]
    assert len(far) <= len(close) // 50, far
