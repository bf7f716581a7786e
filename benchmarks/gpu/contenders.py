"""Supple and PyTorch's two ways. Like Supple's `run`, every call returns with its result complete."""

from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import torch

import supple
from benchmarks.gpu.networks import Networks
from benchmarks.result import Result
from benchmarks.runtimes import SUPPLE
from benchmarks.timing import Costs, seconds, turns

DEVICE = "cuda"
DYNAMIC = "PyTorch D"  # compiled for any shape
GRAPH = "PyTorch G"  # compiled for one shape, and replayed as a CUDA graph
NAMES = (SUPPLE, DYNAMIC, GRAPH)
LEAST_COSINE = 0.999  # to PyTorch's float32 result

Tensors = dict[str, torch.Tensor]
Call = Callable[[], Any]  # Gives a tensor that has `__dlpack__`.
Measurement = Callable[[], Result]  # of calls that are compiled, checked and warm


def on_device(feeds: Tensors) -> Tensors:
    moved = {name: tensor.to(DEVICE) for name, tensor in feeds.items()}
    torch.cuda.synchronize()
    return moved


def load(file: Path | bytes, skip_padding: bool = False) -> supple.Model:
    return supple.load(file, device=DEVICE, precision="float16", skip_padding=skip_padding)


def check(name: str, output: Any, expected: torch.Tensor) -> None:
    actual = torch.from_dlpack(output).double().cpu()
    if actual.shape != expected.shape:
        raise AssertionError(f"{name}'s output has shape {list(actual.shape)}, not {list(expected.shape)}")
    cosine = torch.cosine_similarity(actual.flatten(), expected.double().cpu().flatten(), dim=0).item()
    if not cosine >= LEAST_COSINE:  # A NaN fails too.
        raise AssertionError(f"{name}'s output has a cosine of {cosine:.5f} to the float32 result")


def captured(function: Callable[[], torch.Tensor]) -> Call:
    """Runs `function` a few times, to compile and tune it, and gives the call that replays it."""
    side = torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        for _ in range(3):
            function()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=side):
        output = function()

    def replay(_inputs: object = function) -> torch.Tensor:  # The graph holds only their addresses.
        graph.replay()
        torch.cuda.synchronize()
        return output

    return replay


class Contenders:
    """A model without state. Each way takes feeds on the host, and gives a call for its first output."""

    def __init__(self, networks: Networks, name: str, skip_padding: bool = False) -> None:
        self._load: Callable[[], supple.Model] = lambda: load(networks.file(name), skip_padding)
        self.recipe = recipe = networks.recipe(name)
        self.wanted = [next(iter(recipe.outputs))]
        # Convolutions in float16 are fastest with their channels last.
        self.half = deepcopy(recipe.network).to(DEVICE, torch.float16, memory_format=torch.channels_last)
        recipe.network.to(DEVICE)

        def forward(*inputs: torch.Tensor) -> torch.Tensor:
            return recipe.forward(self.half, *inputs)[0]

        # PyTorch keeps what it has compiled with a function's code, so each way has its own.
        def forward_again(*inputs: torch.Tensor) -> torch.Tensor:
            return forward(*inputs)

        self.any_shape = torch.compile(forward, dynamic=True, fullgraph=True)
        self.one_shape = torch.compile(forward_again, dynamic=False, fullgraph=True)

    @cached_property
    def model(self) -> supple.Model:
        """Loaded late, since its file is still being exported."""
        return self._load()

    def supple(self, feeds: Tensors) -> Call:
        run, inputs, wanted = self.model.run, on_device(feeds), self.wanted
        return lambda: run(inputs, wanted)[wanted[0]]

    def dynamic(self, feeds: Tensors) -> Call:
        inputs = self._half_inputs(feeds)

        def call() -> torch.Tensor:
            output = self.any_shape(*inputs)
            torch.cuda.synchronize()
            return output

        return call

    def graph(self, feeds: Tensors) -> Call:
        return captured(partial(self.one_shape, *self._half_inputs(feeds)))

    def calls(self, feeds: Tensors) -> dict[str, Call]:
        """All three, checked."""
        calls = {DYNAMIC: self.dynamic(feeds), GRAPH: self.graph(feeds)}
        calls[DYNAMIC]()
        calls[SUPPLE] = self.supple(feeds)
        expected = self.expected(feeds)
        unpadded = feeds["attention_mask"].bool() if "attention_mask" in feeds else ...
        for name, call in calls.items():
            for _ in range(3):  # Supple's first calls at a shape take other paths than its later ones.
                check(name, torch.from_dlpack(call())[unpadded], expected[unpadded])
        return calls

    def expected(self, feeds: Tensors) -> torch.Tensor:
        return self.recipe.forward(self.recipe.network, *on_device(feeds).values())[0]

    def _half_inputs(self, feeds: Tensors) -> list[torch.Tensor]:
        def narrowed(tensor: torch.Tensor) -> torch.Tensor:
            is_image = tensor.is_floating_point()
            return tensor.to(torch.float16, memory_format=torch.channels_last) if is_image else tensor

        return list(on_device({name: narrowed(tensor) for name, tensor in feeds.items()}).values())


def run_all(calls: Sequence[Call]) -> None:
    for call in calls:
        call()


def time_turns(contenders: Mapping[str, Sequence[Call]], rounds: int) -> Costs:
    """Seconds per call in each round. A turn makes all of a contender's calls."""
    costs: Costs = {name: [] for name in contenders}
    for _, name in turns(list(contenders), rounds):
        calls = contenders[name]
        run_all(calls[:10])  # The GPU's clock has dropped during the pause.
        costs[name].append(seconds(partial(run_all, calls)) / len(calls))
    return costs
