"""Exports a model to ONNX from its published weights.

tools/models.py runs this in the export environment. It writes `model.onnx` and the tokenizer or the
configuration into the given folder.
"""

import argparse
import shutil
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
import transformers
from huggingface_hub import hf_hub_download

from tools.retype import retype

Axes = dict[int, str]

BATCH = {0: "batch"}
TOKENS = {0: "batch", 1: "sequence"}
IMAGES = {0: "batch", 2: "height", 3: "width"}
WHISPER = "openai/whisper-tiny"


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


def bert(repository: str = "google-bert/bert-base-uncased") -> Recipe:
    def forward(network: Any, ids: torch.Tensor, mask: torch.Tensor, types: torch.Tensor) -> Any:
        result = network(input_ids=ids, attention_mask=mask, token_type_ids=types)
        return result.last_hidden_state, result.pooler_output

    inputs = {
        "input_ids": (torch.randint(1000, 2000, (2, 9)), TOKENS),
        "attention_mask": (padded_mask(2, 9), TOKENS),
        "token_type_ids": (torch.zeros(2, 9, dtype=torch.int64), TOKENS),
    }
    outputs = {"last_hidden_state": TOKENS, "pooler_output": BATCH}
    network = transformers.BertModel.from_pretrained(repository)
    return Recipe(repository, "tokenizer.json", network, forward, inputs, outputs)


def classify(network: Any, pixels: torch.Tensor) -> Any:
    return (network(pixel_values=pixels).logits,)


def resnet(repository: str = "microsoft/resnet-50") -> Recipe:
    inputs = {"pixel_values": (torch.randn(2, 3, 224, 256), IMAGES)}
    network = transformers.ResNetForImageClassification.from_pretrained(repository)
    return Recipe(repository, "config.json", network, classify, inputs, {"logits": BATCH})


def vit() -> Recipe:
    repository = "google/vit-base-patch16-224"
    inputs = {"pixel_values": (torch.randn(2, 3, 224, 224), BATCH)}
    network = transformers.ViTForImageClassification.from_pretrained(repository)
    return Recipe(repository, "config.json", network, classify, inputs, {"logits": BATCH})


def detr() -> Recipe:
    def forward(network: Any, pixels: torch.Tensor, mask: torch.Tensor) -> Any:
        result = network(pixel_values=pixels, pixel_mask=mask)
        return result.logits, result.pred_boxes

    repository = "facebook/detr-resnet-50"
    mask = torch.ones(2, 96, 160, dtype=torch.int64)
    mask[-1, :, 100:] = 0
    inputs = {
        "pixel_values": (torch.randn(2, 3, 96, 160), IMAGES),
        "pixel_mask": (mask, {0: "batch", 1: "height", 2: "width"}),
    }
    network = transformers.DetrForObjectDetection.from_pretrained(repository)
    return Recipe(repository, "config.json", network, forward, inputs, {"logits": BATCH, "pred_boxes": BATCH})


def wav2vec2() -> Recipe:
    def forward(network: Any, samples: torch.Tensor) -> Any:
        return (network(input_values=samples).logits,)

    repository = "facebook/wav2vec2-base-960h"
    inputs = {"input_values": (torch.randn(2, 4000), {0: "batch", 1: "samples"})}
    network = transformers.Wav2Vec2ForCTC.from_pretrained(repository)
    return Recipe(repository, "vocab.json", network, forward, inputs, {"logits": {0: "batch", 1: "frames"}})


def cache_of(keys: Sequence[torch.Tensor], values: Sequence[torch.Tensor]) -> Any:
    cache = transformers.DynamicCache()
    for layer, (key, value) in enumerate(zip(keys, values, strict=True)):
        cache.update(key, value, layer)
        # Undo the append to an empty tensor, which would stay in the graph as a copy of the cache.
        cache.layers[layer].keys, cache.layers[layer].values = key, value
    return cache


def tensors_of(*caches: Any) -> list[torch.Tensor]:
    """Layer by layer, each cache's keys and values."""
    layers = zip(*(cache.layers for cache in caches), strict=True)
    return [tensor for parts in layers for part in parts for tensor in (part.keys, part.values)]


def decoder(repository: str) -> Recipe:
    def forward(
        network: Any, ids: torch.Tensor, mask: torch.Tensor, positions: torch.Tensor, *past: torch.Tensor
    ) -> Any:
        cache = cache_of(past[::2], past[1::2])
        result = network(
            input_ids=ids, attention_mask=mask, position_ids=positions, cache=cache, use_cache=True
        )
        return result.logits, *tensors_of(cache)

    network = transformers.AutoModelForCausalLM.from_pretrained(repository, dtype=torch.float32)
    config = network.config
    heads = getattr(config, "num_key_value_heads", config.num_attention_heads)
    batch, new, past = 2, 4, 5
    inputs = {
        "input_ids": (torch.randint(1000, 2000, (batch, new)), TOKENS),
        "attention_mask": (padded_mask(batch, past + new), {0: "batch", 1: "total_sequence"}),
        "position_ids": (torch.arange(past, past + new).repeat(batch, 1), TOKENS),
    }
    outputs = {"logits": TOKENS}
    for layer in range(config.num_hidden_layers):
        for part in ("key", "value"):
            example = torch.randn(batch, heads, past, config.hidden_size // config.num_attention_heads)
            inputs[f"past_key_values.{layer}.{part}"] = (example, {0: "batch", 2: "past_sequence"})
            outputs[f"present.{layer}.{part}"] = {0: "batch", 2: "total_sequence"}
    return Recipe(repository, "tokenizer.json", network, forward, inputs, outputs)


def whisper_encoder() -> Recipe:
    def forward(network: Any, features: torch.Tensor) -> Any:
        return (network(features).last_hidden_state,)

    inputs = {"input_features": (torch.randn(1, 80, 3000), BATCH)}
    network = transformers.WhisperModel.from_pretrained(WHISPER).encoder
    return Recipe(WHISPER, "preprocessor_config.json", network, forward, inputs, {"last_hidden_state": BATCH})


def whisper_decoder() -> Recipe:
    def forward(network: Any, ids: torch.Tensor, encoded: torch.Tensor, *past: torch.Tensor) -> Any:
        own, cross = cache_of(past[::4], past[1::4]), cache_of(past[2::4], past[3::4])
        cache = transformers.EncoderDecoderCache(own, cross)
        result = network.model.decoder(
            input_ids=ids, encoder_hidden_states=encoded, cache=cache, use_cache=True
        )
        return network.proj_out(result.last_hidden_state), *tensors_of(own, cross)

    network = transformers.WhisperForConditionalGeneration.from_pretrained(WHISPER)
    config = network.config
    heads, lengths = config.decoder_attention_heads, {"decoder": 5, "encoder": 7}
    inputs = {
        "input_ids": (torch.randint(1000, 2000, (2, 3)), TOKENS),
        "encoder_hidden_states": (
            torch.randn(2, lengths["encoder"], config.d_model),
            {0: "batch", 1: "frames"},
        ),
    }
    outputs = {"logits": TOKENS}
    for layer, side, part in product(range(config.decoder_layers), lengths, ("key", "value")):
        example = torch.randn(2, heads, lengths[side], config.d_model // heads)
        inputs[f"past_key_values.{layer}.{side}.{part}"] = (example, {0: "batch", 2: f"past_{side}_sequence"})
        outputs[f"present.{layer}.{side}.{part}"] = {0: "batch", 2: f"{side}_sequence"}
    return Recipe(WHISPER, "tokenizer.json", network, forward, inputs, outputs)


def t5() -> Recipe:
    def forward(network: Any, ids: torch.Tensor, mask: torch.Tensor) -> Any:
        return (network(input_ids=ids, attention_mask=mask).last_hidden_state,)

    repository = "google/flan-t5-small"
    inputs = {
        "input_ids": (torch.randint(1000, 2000, (2, 9)), TOKENS),
        "attention_mask": (padded_mask(2, 9), TOKENS),
    }
    network = transformers.T5EncoderModel.from_pretrained(repository)
    return Recipe(repository, "tokenizer.json", network, forward, inputs, {"last_hidden_state": TOKENS})


def export(recipe: Recipe, exporter: str, opset: int | None, file: Path) -> None:
    examples = tuple(example for example, _ in recipe.inputs.values())
    input_axes = {name: axes for name, (_, axes) in recipe.inputs.items()}
    options: dict[str, Any]
    if exporter == "dynamo":
        options = {"opset_version": opset, "dynamic_shapes": {"inputs": tuple(input_axes.values())}}
    else:
        # At opset 14 this exporter spells out LayerNorm and GELU, as most published files do.
        options = {"dynamo": False, "opset_version": opset or 14, "dynamic_axes": input_axes | recipe.outputs}
    names = {"input_names": list(recipe.inputs), "output_names": list(recipe.outputs)}
    with torch.no_grad():
        torch.onnx.export(Flat(recipe).eval(), examples, file, **names, **options)


def export_merged(recipe: Recipe, exporter: str, opset: int | None, file: Path) -> None:
    """A decoder with and without its past, as the branches of an If, laid out as Optimum's files are."""
    first_inputs = {name: value for name, value in recipe.inputs.items() if not name.startswith("past_")}
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder) / name for name in ("first.onnx", "later.onnx")]
        export(replace(recipe, inputs=first_inputs), exporter, opset, files[0])
        export(recipe, exporter, opset, files[1])
        model = onnx.load(files[0])
        first, later = model.graph, onnx.load(files[1]).graph

    # A later step leaves the encoder's keys and values as they are, and gives an empty dummy for each.
    dummies = {}
    for name in (name for name in recipe.outputs if ".encoder." in name):
        _, heads, _, features = recipe.inputs[name.replace("present", "past_key_values")][0].shape
        dummies[name] = np.zeros((0, heads, 1, features), np.float32)
    for node in later.node:
        for names_used in (node.input, node.output):
            names_used[:] = [f"{name}.kept" if name in dummies else name for name in names_used]
    weights: dict[bytes, onnx.TensorProto] = {}
    branches = {}
    for side, graph in (("else_branch", first), ("then_branch", later)):
        names = {}
        for weight in graph.initializer:
            name, weight.name = weight.name, ""
            content = weight.SerializeToString()
            weight.name = f"{side}/{name}"
            names[name] = weights.setdefault(content, weight).name
        for node in graph.node:
            node.input[:] = [names.get(name, name) for name in node.input]
        branches[side] = onnx.helper.make_graph(graph.node, side, [], graph.output)
    branches["then_branch"].node.extend(
        onnx.helper.make_node("Constant", [], [name], value=onnx.numpy_helper.from_array(dummy))
        for name, dummy in dummies.items()
    )

    flag = onnx.helper.make_tensor_value_info("use_cache_branch", onnx.TensorProto.BOOL, [1])
    inputs = {value.name: value for value in (*first.input, *later.input, flag)}
    choice = onnx.helper.make_node("If", [flag.name], list(recipe.outputs), **branches)
    merged = onnx.helper.make_graph(
        [choice], "merged", list(inputs.values()), first.output, list(weights.values())
    )
    model.graph.CopyFrom(merged)
    onnx.save(model, file)


def convert_naively(file: Path) -> None:
    """To float16, with no thought for what then overflows."""
    model = onnx.load(file)
    retype(model.graph, np.float16)
    file.with_name(f"{file.name}.data").unlink(missing_ok=True)
    onnx.save(model, file)


RECIPES: dict[str, Callable[[], Recipe]] = {
    "bert": bert,
    "detr": detr,
    "gpt2": partial(decoder, "openai-community/gpt2"),
    "pythia": partial(decoder, "EleutherAI/pythia-70m"),
    "resnet": resnet,
    "smollm": partial(decoder, "HuggingFaceTB/SmolLM2-135M-Instruct"),
    "t5": t5,
    "vit": vit,
    "wav2vec2": wav2vec2,
    "whisper-decoder": whisper_decoder,
    "whisper-encoder": whisper_encoder,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("family", choices=RECIPES)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--exporter", choices=["dynamo", "torchscript"], default="dynamo")
    parser.add_argument("--opset", type=int)
    parser.add_argument(
        "--merged", action="store_true", help="join a decoder's first and later steps by an If"
    )
    parser.add_argument("--float16", action="store_true", help="convert the exported file naively")
    arguments = parser.parse_args()

    torch.manual_seed(0)
    recipe = RECIPES[arguments.family]()
    write = export_merged if arguments.merged else export
    write(recipe, arguments.exporter, arguments.opset, arguments.folder / "model.onnx")
    if arguments.float16:
        convert_naively(arguments.folder / "model.onnx")
    shutil.copyfile(hf_hub_download(recipe.repository, recipe.companion), arguments.folder / recipe.companion)


if __name__ == "__main__":
    main()
