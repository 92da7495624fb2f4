"""DETR (Carion et al., 2020) with a ResNet backbone, from a Transformers checkpoint.

In: `pixel_values` (1, 3, H, W), RGB with ImageNet's mean and deviation, of any size.
Out: `logits` (1, queries, classes + 1) and `pred_boxes` (1, queries, 4).
"""

from typing import Literal

import numpy as np
import onnx
from pydantic import BaseModel, PositiveInt

from framewire.engines.importers.builder import Builder

BACKBONE = "model.backbone.conv_encoder.model"
BLOCKS = {"resnet50": (3, 4, 6, 3), "resnet101": (3, 4, 23, 3)}
SINE_TEMPERATURE = 10_000


class Config(BaseModel, protected_namespaces=()):
    """What the graph takes from config.json. Each Literal is a choice with only that variant written here."""

    model_type: Literal["detr"]
    backbone: Literal["resnet50", "resnet101"] = "resnet50"
    dilation: Literal[False] = False
    position_embedding_type: Literal["sine"] = "sine"
    activation_function: Literal["relu"] = "relu"
    d_model: PositiveInt
    encoder_layers: PositiveInt
    encoder_attention_heads: PositiveInt
    decoder_layers: PositiveInt
    decoder_attention_heads: PositiveInt
    id2label: dict[int, str]


def build(net: Builder, config: Config) -> onnx.ModelProto:
    features = net.conv(_resnet(net, "pixel_values", BLOCKS[config.backbone]), "model.input_projection")
    positions = _sine_positions(net, features, config.d_model)
    flat = net.op("Reshape", features, net.integers(1, config.d_model, -1))
    cells = _at_least_two(net, net.op("Transpose", flat, perm=[0, 2, 1]))
    memory = _encoder(net, cells, positions, config)
    queries = net.weight("model.query_position_embeddings.weight")
    objects = _decoder(net, net.constant(queries[None]), memory, positions, config)

    net.op("Identity", net.linear(objects, "class_labels_classifier"), output="logits")
    boxes = net.mlp(objects, [f"bbox_predictor.layers.{index}" for index in range(3)])
    net.op("Sigmoid", boxes, output="pred_boxes")
    classes = len(net.weight("class_labels_classifier.bias"))
    return net.finish(
        inputs={"pixel_values": (1, 3, "height", "width")},
        outputs={"logits": (1, len(queries), classes), "pred_boxes": (1, len(queries), 4)},
        metadata={"names": repr(dict(sorted(config.id2label.items())))},
    )


def _resnet(net: Builder, image: str, blocks: tuple[int, ...]) -> str:
    x = net.op("Relu", net.conv(image, f"{BACKBONE}.conv1", 2, f"{BACKBONE}.bn1"))
    x = net.op("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for level, count in enumerate(blocks, start=1):
        for index in range(count):
            block = f"{BACKBONE}.layer{level}.{index}"
            stride = 2 if index == 0 and level > 1 else 1
            y = net.op("Relu", net.conv(x, f"{block}.conv1", 1, f"{block}.bn1"))
            y = net.op("Relu", net.conv(y, f"{block}.conv2", stride, f"{block}.bn2"))
            y = net.conv(y, f"{block}.conv3", 1, f"{block}.bn3")
            if index == 0:
                x = net.conv(x, f"{block}.downsample.0", stride, f"{block}.downsample.1")
            x = net.op("Relu", net.op("Add", x, y))
    return x


def _sine_positions(net: Builder, features: str, width: int) -> str:
    """(1, cells, width): sines and cosines of each cell's row, then of its column, on a scale of 0 to 2π."""
    half = width // 2
    index = np.arange(half)
    frequencies = 2 * np.pi / SINE_TEMPERATURE ** (index // 2 * 2 / half)
    phases = index % 2 * np.pi / 2  # every second value is a cosine
    grid = net.op("Shape", features, start=2)
    whole = net.op("Concat", grid, net.integers(half), axis=0)
    one = net.constant(1, np.int64)

    def along(axis: int, shape: tuple[int, ...]) -> str:
        count = net.op("Gather", grid, net.constant(axis, np.int64))
        steps = net.op("Range", one, net.op("Add", count, one), one)
        share = net.op("Div", *(net.op("Cast", x, to=onnx.TensorProto.FLOAT) for x in (steps, count)))
        angles = net.op("Mul", net.op("Reshape", share, net.integers(*shape)), net.constant(frequencies))
        return net.op("Expand", net.op("Sin", net.op("Add", angles, net.constant(phases))), whole)

    cells = net.op("Concat", along(0, (-1, 1, 1)), along(1, (1, -1, 1)), axis=2)
    return net.op("Reshape", cells, net.integers(1, -1, width))


def _at_least_two(net: Builder, cells: str) -> str:
    """Repeat a lone cell, which changes no result.

    If its first input has one cell (32 pixels square or less), OpenVINO 2026.5's fused attention gives wrong
    answers for every later size.
    """
    return net.op("Expand", cells, net.op("Max", net.op("Shape", cells), net.integers(1, 2, 1)))


def _encoder(net: Builder, x: str, positions: str, config: Config) -> str:
    for index in range(config.encoder_layers):
        layer = f"model.encoder.layers.{index}"
        placed = net.op("Add", x, positions)
        x = _attend(net, f"{layer}.self_attn", x, placed, placed, x, config.encoder_attention_heads)
        x = _feed_forward(net, layer, x)
    return x


def _decoder(net: Builder, queries: str, memory: str, positions: str, config: Config) -> str:
    heads = config.decoder_attention_heads
    placed_memory = net.op("Add", memory, positions)
    x = net.op("Sub", queries, queries)  # the objects start as zeros
    for index in range(config.decoder_layers):
        layer = f"model.decoder.layers.{index}"
        placed = net.op("Add", x, queries)
        x = _attend(net, f"{layer}.self_attn", x, placed, placed, x, heads)
        x = _attend(net, f"{layer}.encoder_attn", x, net.op("Add", x, queries), placed_memory, memory, heads)
        x = _feed_forward(net, layer, x)
    return net.layer_norm(x, "model.decoder.layernorm")


def _attend(net: Builder, name: str, x: str, query: str, key: str, value: str, heads: int) -> str:
    layers = [f"{name}.{part}_proj" for part in ("q", "k", "v", "out")]
    update = net.attention(query, key, value, layers, heads)
    return net.layer_norm(net.op("Add", x, update), f"{name}_layer_norm")


def _feed_forward(net: Builder, layer: str, x: str) -> str:
    update = net.mlp(x, [f"{layer}.fc1", f"{layer}.fc2"])
    return net.layer_norm(net.op("Add", x, update), f"{layer}.final_layer_norm")
