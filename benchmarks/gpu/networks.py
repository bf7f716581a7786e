"""Each model as an ONNX file and as a PyTorch network, with the same weights."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
import transformers

from tools import export, models


@dataclass(frozen=True)
class Family:
    repository: str
    recipe: Callable[[str], export.Recipe]
    untrained: Callable[[], Any]  # the same architecture, which needs no download


def _bert(**sizes: int) -> Any:
    return transformers.BertModel(transformers.BertConfig(**sizes))


def _resnet() -> Any:
    return transformers.ResNetForImageClassification(transformers.ResNetConfig(num_labels=1000))


def _gpt2() -> Any:
    return transformers.GPT2LMHeadModel(transformers.GPT2Config())


def _smollm() -> Any:
    config = transformers.LlamaConfig(
        vocab_size=49152,
        hidden_size=576,
        intermediate_size=1536,
        num_hidden_layers=30,
        num_attention_heads=9,
        num_key_value_heads=3,
        tie_word_embeddings=True,
    )
    return transformers.LlamaForCausalLM(config)


FAMILIES = {
    "minilm": Family(
        "sentence-transformers/all-MiniLM-L6-v2",
        export.bert,
        partial(_bert, hidden_size=384, intermediate_size=1536, num_hidden_layers=6),
    ),
    "bert": Family("google-bert/bert-base-uncased", export.bert, _bert),
    "resnet": Family("microsoft/resnet-50", export.resnet, _resnet),
    "gpt2": Family("openai-community/gpt2", export.decoder, _gpt2),
    "smollm": Family("HuggingFaceTB/SmolLM2-135M-Instruct", export.decoder, _smollm),
}


@dataclass(frozen=True)
class Networks:
    seeded: Path | None  # where to write seeded weights, if the published ones are not wanted

    def recipe(self, name: str) -> export.Recipe:
        """With a fresh float32 network on the CPU."""
        family = FAMILIES[name]
        if self.seeded is None:
            return family.recipe(family.repository)
        folder = self.seeded / name
        with models.locked(self.seeded / f"{name}.weights.lock"):
            if not folder.exists():
                torch.manual_seed(0)
                family.untrained().save_pretrained(folder)
        return family.recipe(str(folder))

    def file(self, name: str) -> Path:
        if self.seeded is None:
            return models.path(name)
        file = self.seeded / name / "model.onnx"
        with models.locked(self.seeded / f"{name}.file.lock"):
            if not file.exists():
                export.export(self.recipe(name), "dynamo", None, file)
        return file
