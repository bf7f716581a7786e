"""Many calls with changing shapes from many threads: memory stays flat, and an input keeps giving the same bits.

SUPPLE_SOAK_CALLS sets their number.
"""

import ctypes
import hashlib
import os
import random
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import supple
from tests.python.built import BUILD
from tests.python.random_graphs.builder import Graph

CALLS = int(os.environ.get("SUPPLE_SOAK_CALLS", "6000"))
THREADS = 8
ROUNDS = 10
WIDTH = 32

pytestmark = pytest.mark.cpu_only


def mixed_model():
    """A convolution, attention over a cache, a quantized product, a loop, sizes from data, strings and a sequence."""
    g = Graph()
    tokens, past = g.input("a", "b", dtype=np.int64), g.input("a", "past", WIDTH)
    x = g.node("Gather", g.weight(5, WIDTH), tokens, shape=("a", "b", WIDTH))
    x = g.node("Conv", x.transpose(0, 2, 1), g.weight(WIDTH, WIDTH, 3), pads=[1, 1]).transpose(0, 2, 1)
    x = g.node("LayerNormalization", x, g.weight(WIDTH))
    present = g.concat([past, x @ g.weight(WIDTH, WIDTH)], 1)
    x = (x @ present.transpose(0, 2, 1) * 0.1).softmax() @ present
    steps = g.node("QuantizeLinear", x, g.constant(0.5, np.float32), dtype=np.uint8)
    sums = g.node("MatMulInteger", steps, g.weight(WIDTH, WIDTH, dtype=np.int8), dtype=np.int32)

    trip, goes_on, state = g.new_value((), np.int64), g.new_value((), bool), g.new_value(x.shape, x.dtype)
    body = g.nested([trip, goes_on, state], lambda: [goes_on, state.map("Tanh") + x])
    looped = g.node("Loop", g.scalar_size("a"), None, x, shape=x.shape, dtype=x.dtype, body=body)
    places = g.node("NonZero", looped.map("Greater", 1), dtype=np.int64)
    words = g.node("Gather", g.constant(["1", "22", "3", "44", "5"], object), tokens, shape=tokens.shape)
    numbers = words.map("StringConcat", words).cast(np.int64)
    joined = g.node("ConcatFromSequence", g.container("SplitToSequence", numbers), axis=1)
    model = supple.load(g.model([present, sums, places, joined]).SerializeToString(), threads=2)
    return g, model, {present.name: past.name}


class Caller:
    """Its calls follow from their number alone, and there are far more shapes than plans are kept for."""

    def __init__(self):
        self.graph, self.model, self.carry = mixed_model()
        self.tokens, self.past = (x.name for x in self.graph.inputs)
        self.digests = np.zeros(2000, np.uint64)

    def feeds(self, number):
        batch, length, past = 1 + number % 4, 1 + number // 4 % 50, number // 200 * 3
        numbers = np.random.default_rng(number)
        tokens = numbers.integers(0, 5, (batch, length))
        return {self.tokens: tokens, self.past: numbers.random((batch, past, WIDTH), np.float32)}

    def check(self, number, outputs):
        digest = hashlib.blake2b(digest_size=8)
        for array in outputs.values():
            digest.update(array)
        found = int.from_bytes(digest.digest(), "little")
        assert self.digests[number] in (0, found), f"call {number} gave other bits before"
        self.digests[number] = found

    def call(self, seed, count):
        dice = random.Random(seed)
        names = [output.name for output in self.model.outputs]
        context = self.model.context(carry=self.carry)
        for _ in range(count):
            number = dice.randrange(len(self.digests))
            feeds = self.feeds(number)
            if dice.random() < 0.02:
                with pytest.raises(supple.RunError, match="outside"):
                    self.model.run(feeds | {self.tokens: feeds[self.tokens] + 5})
            if dice.random() < 0.01:
                context = context.copy()
            self.check(number, dice.choice([self.model, self.model, context]).run(feeds, names))


def resident_megabytes():
    ctypes.CDLL(None).malloc_trim(0)
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 2**20


def test_calls_from_many_threads_keep_their_bits_and_their_memory():
    caller, megabytes = Caller(), []
    with ThreadPoolExecutor(THREADS) as pool:
        for first in range(0, ROUNDS * THREADS, THREADS):
            list(pool.map(caller.call, range(first, first + THREADS), [CALLS // ROUNDS // THREADS] * THREADS))
            megabytes.append(round(resident_megabytes(), 1))
    print(f"\n{CALLS} calls; resident megabytes after each tenth: {megabytes}")
    # The first rounds fill the caches, and any round may be the first to need one more context.
    growth = np.diff(megabytes)[ROUNDS // 3 :]
    if "sanitize" not in BUILD.name:  # A sanitizer holds on to what is freed.
        assert np.median(growth) < 1 and growth.sum() < 16


@pytest.mark.filterwarnings("ignore:.*fork")
def test_children_forked_amid_calls_give_the_same_bits():
    caller = Caller()
    caller.call(0, 30)
    with ThreadPoolExecutor(THREADS) as pool:
        busy = [pool.submit(caller.call, seed, CALLS // 10 // THREADS) for seed in range(THREADS)]
        children = 0
        while children < 3 or not all(future.done() for future in busy):
            children += 1
            if os.fork() == 0:
                try:
                    signal.alarm(60)
                    caller.call(0, 30)
                    os._exit(0)
                finally:
                    os._exit(1)
            assert os.wait()[1] == 0
        for future in busy:
            future.result()
