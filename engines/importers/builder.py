"""Writes an ONNX graph layer by layer from PyTorch's named weights. A tensor is passed around as its name."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, NDArray
from onnx import helper, numpy_helper

OPSET = 17  # the first with LayerNormalization
BATCH_NORM_EPSILON = 1e-5

Shapes = Mapping[str, Sequence[int | str]]  # a string is a size that is free


class MissingWeight(LookupError):
    """The checkpoint is not laid out as the importer expects."""


class Builder:
    def __init__(self, weights: Mapping[str, NDArray[Any]]) -> None:
        self.weights = weights
        self._model = helper.make_model_gen_version(
            helper.make_graph([], "framewire", [], []), opset_imports=[helper.make_opsetid("", OPSET)]
        )
        self._graph = self._model.graph

    def weight(self, name: str) -> NDArray[np.float32]:
        if name not in self.weights:
            raise MissingWeight(name)
        return np.asarray(self.weights[name], np.float32)

    def constant(self, value: ArrayLike, dtype: type = np.float32) -> str:
        name = f"constant_{len(self._graph.initializer)}"
        self._graph.initializer.append(numpy_helper.from_array(np.asarray(value, dtype), name))
        return name

    def integers(self, *values: int) -> str:
        return self.constant(values, np.int64)

    def op(self, kind: str, *inputs: str, output: str = "", **attributes: Any) -> str:
        output = output or f"{kind.lower()}_{len(self._graph.node)}"
        self._graph.node.append(helper.make_node(kind, inputs, [output], name=output, **attributes))
        return output

    def finish(self, inputs: Shapes, outputs: Shapes, metadata: dict[str, str]) -> onnx.ModelProto:
        for declared, shapes in ((self._graph.input, inputs), (self._graph.output, outputs)):
            for name, shape in shapes.items():
                declared.append(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape))
        helper.set_model_props(self._model, metadata)
        return self._model

    def conv(self, x: str, name: str, stride: int = 1, batch_norm: str = "", padded: bool = True) -> str:
        """A convolution, `padded` by half its kernel, with a bias or a batch norm that is folded into it."""
        kernel = self.weight(f"{name}.weight")
        if batch_norm:
            variance = self.weight(f"{batch_norm}.running_var")
            gain = self.weight(f"{batch_norm}.weight") / np.sqrt(variance + BATCH_NORM_EPSILON)
            bias = self.weight(f"{batch_norm}.bias") - self.weight(f"{batch_norm}.running_mean") * gain
            kernel = kernel * gain[:, None, None, None]
        else:
            bias = self.weight(f"{name}.bias")
        pads = [kernel.shape[-1] // 2 * padded] * 4
        return self.op("Conv", x, self.constant(kernel), self.constant(bias), strides=[stride] * 2, pads=pads)

    def linear(self, x: str, name: str) -> str:
        product = self.op("MatMul", x, self.constant(self.weight(f"{name}.weight").T))
        return self.op("Add", product, self.constant(self.weight(f"{name}.bias")))

    def layer_norm(self, x: str, name: str, epsilon: float = 1e-5) -> str:
        gain, bias = (self.constant(self.weight(f"{name}.{part}")) for part in ("weight", "bias"))
        return self.op("LayerNormalization", x, gain, bias, axis=-1, epsilon=epsilon)

    def gelu(self, x: str) -> str:
        step = self.op("Add", self.op("Erf", self.op("Div", x, self.constant(2**0.5))), self.constant(1))
        return self.op("Mul", self.op("Mul", x, step), self.constant(0.5))

    def mlp(self, x: str, layers: Sequence[str], activation: str = "Relu") -> str:
        for name in layers[:-1]:
            x = self.op(activation, self.linear(x, name))
        return self.linear(x, layers[-1])

    def attention(self, query: str, key: str, value: str, layers: Sequence[str], heads: int) -> str:
        """On (batch, tokens, width). `layers` names the query, key, value and output projections."""
        to_query, to_key, to_value, to_output = layers
        width = len(self.weight(f"{to_query}.bias"))

        def by_head(x: str, layer: str, order: list[int]) -> str:
            split = self.op("Reshape", self.linear(x, layer), self.integers(0, 0, heads, width // heads))
            return self.op("Transpose", split, perm=order)

        scaled = self.op(
            "Mul", by_head(query, to_query, [0, 2, 1, 3]), self.constant((width // heads) ** -0.5)
        )
        shares = self.op("Softmax", self.op("MatMul", scaled, by_head(key, to_key, [0, 2, 3, 1])), axis=-1)
        mixed = self.op("MatMul", shares, by_head(value, to_value, [0, 2, 1, 3]))
        joined = self.op(
            "Reshape", self.op("Transpose", mixed, perm=[0, 2, 1, 3]), self.integers(0, 0, width)
        )
        return self.linear(joined, to_output)
