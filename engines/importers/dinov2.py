"""DINOv2 (Oquab et al., 2023), an embedder, from a Transformers checkpoint.

In: `pixel_values` (1, 3, 224, 224), RGB with ImageNet's mean and deviation. Out: `pooler_output` (1, width).
"""

import math
from typing import Literal

import onnx
from pydantic import BaseModel, PositiveInt

from framewire.engines.importers.builder import Builder

SIDE = 224


class Config(BaseModel, protected_namespaces=()):
    model_type: Literal["dinov2"]
    hidden_act: Literal["gelu"] = "gelu"
    use_swiglu_ffn: Literal[False] = False
    hidden_size: PositiveInt
    num_hidden_layers: PositiveInt
    num_attention_heads: PositiveInt
    patch_size: PositiveInt
    layer_norm_eps: float = 1e-6


def build(net: Builder, config: Config) -> onnx.ModelProto:
    def add(x: str, update: str, scale: str) -> str:
        return net.op("Add", x, net.op("Mul", update, net.constant(net.weight(f"{scale}.lambda1"))))

    x = _tokens(net, config)
    for index in range(config.num_hidden_layers):
        layer = f"encoder.layer.{index}"
        parts = ("attention.query", "attention.key", "attention.value", "output.dense")
        y = net.layer_norm(x, f"{layer}.norm1", config.layer_norm_eps)
        y = net.attention(
            y, y, y, [f"{layer}.attention.{part}" for part in parts], config.num_attention_heads
        )
        x = add(x, y, f"{layer}.layer_scale1")
        y = net.layer_norm(x, f"{layer}.norm2", config.layer_norm_eps)
        y = net.linear(net.gelu(net.linear(y, f"{layer}.mlp.fc1")), f"{layer}.mlp.fc2")
        x = add(x, y, f"{layer}.layer_scale2")
    x = net.layer_norm(x, "layernorm", config.layer_norm_eps)
    net.op("Gather", x, net.constant(0, int), axis=1, output="pooler_output")
    return net.finish({"pixel_values": (1, 3, SIDE, SIDE)}, {"pooler_output": (1, config.hidden_size)}, {})


def _tokens(net: Builder, config: Config) -> str:
    """The class token, then the patches. Their learnt positions are resized to this input's grid."""
    width, cells = config.hidden_size, SIDE // config.patch_size
    positions = net.weight("embeddings.position_embeddings")
    side = math.isqrt(positions.shape[1] - 1)
    learnt = net.constant(positions[0, 1:].T.reshape(1, width, side, side))
    resized = net.op("Resize", learnt, "", "", net.integers(1, width, cells, cells), mode="cubic")
    patches = net.conv(
        "pixel_values", "embeddings.patch_embeddings.projection", config.patch_size, padded=False
    )
    flat = net.op("Reshape", net.op("Add", patches, resized), net.integers(1, width, -1))
    first = net.constant(net.weight("embeddings.cls_token") + positions[:, :1])
    return net.op("Concat", first, net.op("Transpose", flat, perm=[0, 2, 1]), axis=1)
