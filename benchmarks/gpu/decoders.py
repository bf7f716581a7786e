"""One token at a time after a prompt. Both sides read the same given text, whatever their rounding."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import torch
import transformers

from benchmarks.gpu.contenders import DEVICE, GRAPH, Measurement, captured, check, load, on_device, run_all
from benchmarks.gpu.networks import Networks
from benchmarks.result import Result
from benchmarks.runtimes import SUPPLE
from benchmarks.timing import Costs, Settings, seconds, turns
from tools.export import Recipe

PROMPT = TOKENS = 128
LENGTH = PROMPT + TOKENS


class CarriedDecoder:
    def __init__(self, file: Path, recipe: Recipe, text: torch.Tensor) -> None:
        def feeds(start: int, end: int) -> dict[str, torch.Tensor]:
            ids, mask = text[:, start:end].clone(), torch.ones(1, end, dtype=torch.int64)
            return {"input_ids": ids, "attention_mask": mask, "position_ids": torch.arange(start, end)[None]}

        pasts = {name: example for name, (example, _) in recipe.inputs.items() if name.startswith("past_")}
        self.prompt = on_device(feeds(0, PROMPT)) | {name: past[:1, :, :0] for name, past in pasts.items()}
        self.later = [on_device(feeds(place, place + 1)) for place in range(PROMPT, LENGTH)]
        self.context = load(file).context(carry={"present.*": "past_key_values.*"})

    def restart(self) -> None:
        self.context.run(self.prompt)
        self.remaining = iter(self.later)

    def step(self) -> Any:
        return self.context.run(next(self.remaining))["logits"]


class StaticDecoder:
    """A step is one graph, which finds its token and advances its position by itself."""

    def __init__(self, network: Any, text: torch.Tensor) -> None:
        self.network, self.text = network.to(DEVICE, torch.float16), text.to(DEVICE)
        self.cache = transformers.StaticCache(config=network.config, max_cache_len=LENGTH)
        self.position = torch.zeros(1, 1, dtype=torch.int64, device=DEVICE)
        self.restart()
        self.step = captured(torch.compile(self._step, dynamic=False, fullgraph=True))

    def restart(self) -> None:
        self.cache.reset()
        self.network(input_ids=self.text[:, :PROMPT], cache=self.cache, use_cache=True)
        self.position.fill_(PROMPT)
        torch.cuda.synchronize()

    def _step(self) -> torch.Tensor:
        ids = self.text.gather(1, self.position)
        result = self.network(input_ids=ids, position_ids=self.position, cache=self.cache, use_cache=True)
        self.position.add_(1)
        return result.logits


def _per_token(name: str, label: str, networks: Networks, settings: Settings) -> Iterator[Measurement]:
    recipe = networks.recipe(name)
    text = torch.randint(1000, 20000, (1, LENGTH), generator=torch.Generator().manual_seed(0))
    expected = recipe.network(input_ids=text).logits
    decoders: dict[str, CarriedDecoder | StaticDecoder] = {
        GRAPH: StaticDecoder(recipe.network, text),
        SUPPLE: CarriedDecoder(networks.file(name), recipe, text),
    }
    for contender, decoder in [*decoders.items()] * 2:  # The second time shows that the first is forgotten.
        decoder.restart()
        for place in range(PROMPT, LENGTH):
            check(contender, decoder.step(), expected[:, place : place + 1])

    def measure() -> Result:
        costs: Costs = {contender: [] for contender in decoders}
        for _, contender in turns(list(decoders), settings.rounds(12)):
            decoder = decoders[contender]
            decoder.restart()
            costs[contender].append(seconds(partial(run_all, [decoder.step] * TOKENS)) / TOKENS)
        return Result(f"{label}, each of {TOKENS} tokens after {PROMPT}, against G", costs, 2, rivals=[GRAPH])

    yield measure


gpt2 = partial(_per_token, "gpt2", "GPT-2")
smollm = partial(_per_token, "smollm", "SmolLM2-135M")
