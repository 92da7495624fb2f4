"""A Transformers checkpoint, config.json and safetensors, to ONNX. `model` is its name, for messages."""

from pathlib import Path
from typing import Annotated

from pydantic import Field, TypeAdapter, ValidationError
from safetensors import SafetensorError
from safetensors.numpy import load_file

from framewire.core.errors import InputError
from framewire.engines.importers import detr, dinov2
from framewire.engines.importers.builder import Builder, MissingWeight

Config = Annotated[detr.Config | dinov2.Config, Field(discriminator="model_type")]


def read_config(path: Path, model: str) -> Config:
    try:
        return TypeAdapter[Config](Config).validate_json(path.read_text("utf-8-sig", errors="replace"))
    except ValidationError as error:
        first = error.errors()[0]
        raise _unsupported(model, ": ".join(map(str, (path.name, *first["loc"][1:], first["msg"])))) from None


def convert(config: Config, weights: Path, output: Path, model: str) -> None:
    try:
        net = Builder(load_file(weights))
        graph = detr.build(net, config) if isinstance(config, detr.Config) else dinov2.build(net, config)
    except SafetensorError as error:
        raise InputError(
            f"The weights of {model} are damaged ({error}). Delete {weights} and run again."
        ) from None
    except MissingWeight as error:
        raise _unsupported(model, f"its weights lack {error}") from None
    except (ValueError, IndexError, ArithmeticError, TypeError, AttributeError) as error:  # from NumPy
        raise _unsupported(model, f"its weights have other shapes or types: {error}") from None
    output.write_bytes(graph.SerializeToString())


def _unsupported(model: str, cause: str) -> InputError:
    return InputError(
        f"{model} has no ONNX file and is not a DETR or DINOv2 that framewire can convert ({cause}). "
        "Export it to ONNX and give that file."
    )
