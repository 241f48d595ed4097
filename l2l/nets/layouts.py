"""The shapes in which nets see a model's weights, so that a layer takes the same steps in every framework.

A net takes a weight's last axis for its outputs, and the others for its inputs. Two kinds of layer store theirs
otherwise in Keras and Flax, and are reshaped:

    attention     [inputs, heads, size] as [inputs, heads · size], and [heads, size, outputs] as [heads · size, outputs]
    depthwise     [*size, channels, multiplier] as [*size, 1, channels · multiplier]
"""

import math
import sys
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from l2l._support.instances import living_instances
from l2l.nets.arrays import Shape

_ATTENTION_INPUTS = ("query", "key", "value")
_ATTENTION_OUTPUTS = ("attention_output", "out")


def net_shapes(shapes: Mapping[str, Shape]) -> dict[str, Shape]:
    """Gives the shape in which nets see each variable, by its path.

    A Keras layer's class decides, or else the names do.
    """
    may_differ = any(len(shape) > 2 for shape in shapes.values())
    of_keras = _keras_shapes() if may_differ and "keras" in sys.modules else {}
    return {name: of_keras.get((name, shape)) or shape_by_name(name, shape, shapes) for name, shape in shapes.items()}


def shape_by_name(name: str, shape: Shape, all_names: Collection[str]) -> Shape:
    """Gives the shape in which nets see a variable, by the names that Keras, Sonnet and Flax give their layers."""
    layer, _, field = name.rpartition("/")
    inputs = attention_input_axes(name, all_names)
    if inputs and field == "kernel" and len(shape) == 3:
        return _as_matrix(shape, inputs)
    if inputs and field == "bias":
        return (math.prod(shape),)
    short_name = f"{layer.rpartition('/')[2]}/{field}".lower()
    if len(shape) > 2 and "depthwise" in short_name and "pointwise" not in short_name:
        return _as_grouped_filter(shape)
    return shape


def attention_input_axes(name: str, all_names: Collection[str]) -> int | None:
    """Counts a kernel's input axes, if the variable belongs to a projection of an attention layer."""
    *scopes, projection, _ = ["", *name.split("/")]
    if "/".join([*scopes[1:], "query", "kernel"]) not in all_names:
        return None
    if projection in _ATTENTION_INPUTS:
        return 1
    return 2 if projection in _ATTENTION_OUTPUTS else None


def _keras_shapes() -> dict[tuple[str, Shape], Shape]:
    """Gives the shape in which nets see each weight of a living Keras layer, by the weight's path and shape."""
    layers = [layer for layer in living_instances(sys.modules["keras"].Layer) if getattr(layer, "built", False)]
    return {(weight.path, tuple(weight.shape)): shape for layer in layers for weight, shape in _in_keras_layer(layer)}


def _in_keras_layer(layer: Any) -> Iterator[tuple[Any, Shape]]:
    layers = sys.modules["keras"].layers
    if isinstance(layer, layers.DepthwiseConv1D | layers.DepthwiseConv2D):
        yield layer.kernel, _as_grouped_filter(tuple(layer.kernel.shape))
    elif isinstance(layer, layers.SeparableConv1D | layers.SeparableConv2D):
        yield layer.depthwise_kernel, _as_grouped_filter(tuple(layer.depthwise_kernel.shape))
    elif isinstance(layer, layers.Conv1D | layers.Conv2D | layers.Conv3D) and not layer.lora_enabled:
        yield layer.kernel, tuple(layer.kernel.shape)
    elif isinstance(layer, layers.EinsumDense) and not layer.lora_enabled and not layer.quantization_mode:
        operands, _, output_axes = layer.equation.partition("->")
        is_input = [axis not in output_axes for axis in operands.partition(",")[2]]
        if is_input == sorted(is_input, reverse=True):
            yield layer.kernel, _as_matrix(tuple(layer.kernel.shape), sum(is_input))
        if layer.bias is not None:
            yield layer.bias, (math.prod(layer.bias.shape),)


def _as_matrix(shape: Shape, input_axes: int) -> Shape:
    return math.prod(shape[:input_axes]), math.prod(shape[input_axes:])


def _as_grouped_filter(shape: Shape) -> Shape:
    *size, channels, multiplier = shape
    return *size, 1, channels * multiplier
