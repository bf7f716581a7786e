"""Exports BERT-base, ResNet-50, GPT-2 or Flan-T5's encoder to ONNX from its published weights.

tools/models.py runs this in the export environment. It writes `model.onnx` and the tokenizer or the
configuration into the given folder.
"""

import argparse
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
import transformers
from huggingface_hub import hf_hub_download

Axes = dict[int, str]


@dataclass(frozen=True)
class Recipe:
    repository: str
    companion: str  # the repository's file that is needed to prepare inputs or read outputs
    network: torch.nn.Module
    forward: Callable[..., tuple[torch.Tensor, ...]]  # called with the network, then the inputs
    inputs: dict[str, tuple[torch.Tensor, Axes]]  # an example of each, and its dynamic axes
    outputs: dict[str, Axes]


class Flat(torch.nn.Module):  # type: ignore[misc]
    """A network with plain tensors for its inputs and outputs."""

    def __init__(self, recipe: Recipe) -> None:
        super().__init__()
        self.network = recipe.network
        self.call = recipe.forward

    def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return self.call(self.network, *inputs)


def padded_mask(batch: int, length: int) -> torch.Tensor:
    """An example mask with some padding: given none, transformers drops the masking from the trace."""
    mask = torch.ones(batch, length, dtype=torch.int64)
    mask[-1, 1] = 0
    return mask


def bert() -> Recipe:
    def forward(network: Any, ids: torch.Tensor, mask: torch.Tensor, types: torch.Tensor) -> Any:
        result = network(input_ids=ids, attention_mask=mask, token_type_ids=types)
        return result.last_hidden_state, result.pooler_output

    repository = "google-bert/bert-base-uncased"
    tokens = {0: "batch", 1: "sequence"}
    inputs = {
        "input_ids": (torch.randint(1000, 2000, (2, 9)), tokens),
        "attention_mask": (padded_mask(2, 9), tokens),
        "token_type_ids": (torch.zeros(2, 9, dtype=torch.int64), tokens),
    }
    outputs = {"last_hidden_state": tokens, "pooler_output": {0: "batch"}}
    network = transformers.BertModel.from_pretrained(repository)
    return Recipe(repository, "tokenizer.json", network, forward, inputs, outputs)


def resnet() -> Recipe:
    def forward(network: Any, pixels: torch.Tensor) -> Any:
        return (network(pixel_values=pixels).logits,)

    repository = "microsoft/resnet-50"
    inputs = {"pixel_values": (torch.randn(2, 3, 224, 256), {0: "batch", 2: "height", 3: "width"})}
    network = transformers.ResNetForImageClassification.from_pretrained(repository)
    return Recipe(repository, "config.json", network, forward, inputs, {"logits": {0: "batch"}})


def gpt2() -> Recipe:
    def forward(
        network: Any, ids: torch.Tensor, mask: torch.Tensor, positions: torch.Tensor, *past: torch.Tensor
    ) -> Any:
        cache = transformers.DynamicCache()
        for layer, (key, value) in enumerate(zip(past[::2], past[1::2], strict=True)):
            cache.update(key, value, layer)
            # Undo the append to an empty tensor, which would stay in the graph as a copy of the cache.
            cache.layers[layer].keys, cache.layers[layer].values = key, value
        result = network(
            input_ids=ids, attention_mask=mask, position_ids=positions, past_key_values=cache, use_cache=True
        )
        return result.logits, *(tensor for layer in cache.layers for tensor in (layer.keys, layer.values))

    repository = "openai-community/gpt2"
    network = transformers.GPT2LMHeadModel.from_pretrained(repository)
    config = network.config
    batch, new, past = 2, 3, 5
    tokens = {0: "batch", 1: "sequence"}
    inputs = {
        "input_ids": (torch.randint(1000, 2000, (batch, new)), tokens),
        "attention_mask": (padded_mask(batch, past + new), {0: "batch", 1: "total_sequence"}),
        "position_ids": (torch.arange(past, past + new).repeat(batch, 1), tokens),
    }
    outputs = {"logits": tokens}
    for layer in range(config.n_layer):
        for part in ("key", "value"):
            example = torch.randn(batch, config.n_head, past, config.n_embd // config.n_head)
            inputs[f"past_key_values.{layer}.{part}"] = (example, {0: "batch", 2: "past_sequence"})
            outputs[f"present.{layer}.{part}"] = {0: "batch", 2: "total_sequence"}
    return Recipe(repository, "tokenizer.json", network, forward, inputs, outputs)


def t5() -> Recipe:
    def forward(network: Any, ids: torch.Tensor, mask: torch.Tensor) -> Any:
        return (network(input_ids=ids, attention_mask=mask).last_hidden_state,)

    repository = "google/flan-t5-small"
    tokens = {0: "batch", 1: "sequence"}
    inputs = {
        "input_ids": (torch.randint(1000, 2000, (2, 9)), tokens),
        "attention_mask": (padded_mask(2, 9), tokens),
    }
    network = transformers.T5EncoderModel.from_pretrained(repository)
    return Recipe(repository, "tokenizer.json", network, forward, inputs, {"last_hidden_state": tokens})


def export(recipe: Recipe, exporter: str, file: Path) -> None:
    examples = tuple(example for example, _ in recipe.inputs.values())
    input_axes = {name: axes for name, (_, axes) in recipe.inputs.items()}
    options: dict[str, Any]
    if exporter == "dynamo":
        options = {"dynamic_shapes": {"inputs": tuple(input_axes.values())}}
    else:
        # At opset 14 this exporter spells out LayerNorm and GELU, as most published files do.
        options = {"dynamo": False, "opset_version": 14, "dynamic_axes": input_axes | recipe.outputs}
    names = {"input_names": list(recipe.inputs), "output_names": list(recipe.outputs)}
    with torch.no_grad():
        torch.onnx.export(Flat(recipe).eval(), examples, file, **names, **options)


def convert_naively(file: Path) -> None:
    """Makes every float32 tensor, constant and Cast float16, with no thought for what then overflows."""
    wide, narrow = onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16
    model = onnx.load(file)
    graph = model.graph
    attributes = [attribute for node in graph.node for attribute in node.attribute]
    for tensor in (*graph.initializer, *(attribute.t for attribute in attributes)):
        if tensor.data_type == wide:
            values = onnx.numpy_helper.to_array(tensor)
            limit = np.finfo(np.float16).max  # Masks are the only constants beyond it.
            tensor.CopyFrom(
                onnx.numpy_helper.from_array(values.clip(-limit, limit).astype(np.float16), tensor.name)
            )
    for attribute in attributes:
        if attribute.name == "to" and attribute.i == wide:
            attribute.i = narrow
    for value in (*graph.input, *graph.output, *graph.value_info):
        if value.type.tensor_type.elem_type == wide:
            value.type.tensor_type.elem_type = narrow
    file.with_name(f"{file.name}.data").unlink(missing_ok=True)
    onnx.save(model, file)


RECIPES = {"bert": bert, "resnet": resnet, "gpt2": gpt2, "t5": t5}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("family", choices=RECIPES)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--exporter", choices=["dynamo", "torchscript"], default="dynamo")
    parser.add_argument("--float16", action="store_true", help="convert the exported file naively")
    arguments = parser.parse_args()

    torch.manual_seed(0)
    recipe = RECIPES[arguments.family]()
    export(recipe, arguments.exporter, arguments.folder / "model.onnx")
    if arguments.float16:
        convert_naively(arguments.folder / "model.onnx")
    shutil.copyfile(hf_hub_download(recipe.repository, recipe.companion), arguments.folder / recipe.companion)


if __name__ == "__main__":
    main()
