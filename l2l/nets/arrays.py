"""The functions that a rule may call, whichever framework's arrays it is given."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

Array = Any  # a tensor of TensorFlow's or PyTorch's, or an array of JAX's
Nest = Any  # arrays within any lists, tuples and dicts
Shape = tuple[int, ...]
Elementwise = Callable[[Array], Array]

_MATH = (
    "abs acos acosh asin asinh atan atanh ceil cos cosh erf erfc exp expm1 floor log log1p log_sigmoid negative "
    "reciprocal rint round rsqrt sigmoid sign sin sinh softplus sqrt square tan tanh"
)
_ACTIVATIONS = "elu gelu leaky_relu relu relu6 selu silu softsign swish"
ELEMENTWISE = ("identity", *_MATH.split(), *_ACTIVATIONS.split())
LEAKY_SLOPE = 0.2  # TensorFlow's


@dataclass(frozen=True, eq=False)
class Arrays:
    """The array functions that a rule gets as `xp`. Arrays also have `shape`, slices and arithmetic operators.

    It has TensorFlow's element-wise functions by their names, such as `exp`, `rsqrt`, `sigmoid`, `sign` and `elu`.

    Attributes:
        zeros: `(shape, like)`. Here and below, `like` is an array whose type and device the result has.
        constant: `(numbers, like)`, from a number or from tuples of them.
        eye: `(size, like)`.
        cast: `(array, like)`.
        widened: `(array)`, as float32 if it has half precision.
        epsilon: `(like)`, the type's machine epsilon as a number.
        stop_gradient: `(array)`.
        where: `(condition, array, other)`.
        maximum: `(array, number)`.
        clip: `(array, low, high)`, between two numbers.
        lerp: `(start, end, share)`, which is start + share · (end − start).
        sum: `(array, axis=None, keepdims=False)`.
        mean: `(array, axis=None, keepdims=False)`.
        matmul: `(a, b, transpose_a=False)`.
        reshape: `(array, shape)`.
        broadcast_to: `(array, shape)`.
        swap_axes: `(array, axis, other_axis)`.
        stack: `(arrays, axis=0)`.
        concat: `(arrays, axis)`.
        unstack: `(array)`, along its first axis.
        split: `(array, sizes, axis)`.
        map: `(function, nest)` calls the function on each row of the nest's arrays, all at once.
    """

    elementwise: Mapping[str, Elementwise]
    zeros: Callable[[Shape, Array], Array]
    constant: Callable[[Any, Array], Array]
    eye: Callable[[int, Array], Array]
    cast: Callable[[Array, Array], Array]
    widened: Elementwise
    epsilon: Callable[[Array], float]
    stop_gradient: Elementwise
    where: Callable[[Array, Array, Array], Array]
    maximum: Callable[[Array, float], Array]
    clip: Callable[[Array, float, float], Array]
    lerp: Callable[[Array, Array, Array], Array]
    sum: Callable[..., Array]
    mean: Callable[..., Array]
    matmul: Callable[..., Array]
    reshape: Callable[[Array, Shape], Array]
    broadcast_to: Callable[[Array, Shape], Array]
    swap_axes: Callable[[Array, int, int], Array]
    stack: Callable[..., Array]
    concat: Callable[[Sequence[Array], int], Array]
    unstack: Callable[[Array], Sequence[Array]]
    split: Callable[[Array, Sequence[int], int], Sequence[Array]]
    map: Callable[[Callable[[Nest], Nest], Nest], Nest]

    def zeros_like(self, array: Array) -> Array:
        """Makes zeros of an array's shape and type."""
        return self.zeros(shape_of(array), array)

    def __getattr__(self, name: str) -> Elementwise:
        if name not in ELEMENTWISE:
            raise AttributeError(f"xp has no function {name!r}; the API reference lists those of l2l.nets.Arrays")
        return self.elementwise[name]


def shape_of(array: Array) -> Shape:
    """Gives an array's shape as a plain tuple."""
    return tuple(array.shape)


def find_elementwise(modules: Sequence[object], **others: Elementwise) -> dict[str, Elementwise]:
    """Finds each element-wise function, from the first module that has it, unless it is among `others`."""
    return {
        name: others.get(name) or next(getattr(module, name) for module in modules if hasattr(module, name))
        for name in ELEMENTWISE
    }


def plain_lerp(start: Array, end: Array, share: Array) -> Array:
    """Computes start + share · (end − start), for frameworks that have no such function."""
    return start + share * (end - start)
