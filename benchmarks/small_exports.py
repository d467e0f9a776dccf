"""Exports of about 1,000 nodes with small, random weights: python benchmarks/small_exports.py FOLDER

It needs torch, transformers and onnxscript. Give the results to peers.py.
"""

import sys
from pathlib import Path

import torch
import transformers

TEXT = {"hidden_size": 64, "num_attention_heads": 4, "intermediate_size": 128, "vocab_size": 5000}
# The architecture, its settings, and the opset. From 18, the dynamo exporter writes it.
EXPORTS = [
    ("albert", {**TEXT, "num_hidden_layers": 12, "embedding_size": 32}, 17),
    ("bloom", {"hidden_size": 64, "n_layer": 6, "n_head": 4, "vocab_size": 5000}, 14),
    ("deit", {**TEXT, "num_hidden_layers": 16, "image_size": 64}, 18),
    ("gemma", {**TEXT, "num_hidden_layers": 4, "num_key_value_heads": 2, "head_dim": 16}, 18),
    ("mpnet", {**TEXT, "num_hidden_layers": 10}, 14),
    ("phi", {**TEXT, "num_hidden_layers": 4}, 17),
    ("roformer", {**TEXT, "num_hidden_layers": 4}, 14),
    ("segformer", {"hidden_sizes": [16, 32, 40, 64]}, 14),
]


class LastHiddenState(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, *inputs):
        names = ["pixel_values"] if len(inputs) == 1 else ["input_ids", "attention_mask"]
        return self.model(**dict(zip(names, inputs))).last_hidden_state


def export(architecture, settings, opset, path):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(architecture, use_cache=False, **settings)
    model = transformers.AutoModel.from_config(config, attn_implementation="eager")
    for parameter in model.parameters():  # or a tool could drop the biases, which start at 0
        parameter.data += torch.rand_like(parameter) / 50
    if model.main_input_name == "pixel_values":
        inputs, axes = {"pixels": torch.randn(2, 3, 64, 64)}, {0: "batch"}
    else:
        inputs = {"tokens": torch.randint(1000, 5000, (2, 16)), "mask": torch.ones(2, 16, dtype=torch.int64)}
        axes = {0: "batch", 1: "length"}
    if opset >= 18:
        options = {
            "dynamo": True,
            "dynamic_shapes": ((axes,) * len(inputs),),
            "optimize": False,
            "external_data": False,
        }
    else:
        options = {"dynamo": False, "dynamic_axes": dict.fromkeys(inputs, axes), "do_constant_folding": False}
    wrapped = LastHiddenState(model).eval()
    torch.onnx.export(wrapped, tuple(inputs.values()), path, input_names=list(inputs), opset_version=opset, **options)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for architecture, settings, opset in EXPORTS:
        export(architecture, settings, opset, folder / f"{architecture}.onnx")
