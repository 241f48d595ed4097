"""The layouts in which nets see a Flax, Haiku or Equinox model: one layer at a time, with its outputs last."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from l2l._support.naming import unique_name
from l2l.nets.arrays import Shape
from l2l.nets.layouts import attention_input_axes, shape_by_name

KeyPath = tuple[Any, ...]

_VECTORS = ("bias", "b", "scale", "offset")
_SCANNED = re.compile(r"(Remat|Checkpoint)*(Scan|Vmap)\w+")  # as Flax names a lifted module
_DENSE = re.compile(r"Dense_\d+")
_AS_IN_KERAS = ("Embedding", "LayerNorm", "RMSNorm")  # of Equinox's layers


class Layout(NamedTuple):
    """The split, transposition and reshaping that turn a leaf into the variables that nets step."""

    layers: int | None  # how many are stacked along its first axis, if any are
    order: tuple[int, ...]  # of one layer's axes
    shape: Shape  # of one layer, as nets see it

    @classmethod
    def plain(cls, shape: Shape) -> "Layout":
        """Makes the layout of a leaf that nets see as it is."""
        return cls(None, tuple(range(len(shape))), shape)

    def split(self, leaf: jax.Array) -> list[jax.Array]:
        """Splits a leaf into a variable for each layer."""
        layers = [leaf] if self.layers is None else jnp.unstack(leaf)
        return [jnp.transpose(layer, self.order).reshape(self.shape) for layer in layers]

    def join(self, variables: Sequence[jax.Array], leaf_shape: Shape) -> jax.Array:
        """Undoes `split`."""
        layer_shape = leaf_shape if self.layers is None else leaf_shape[1:]
        transposed_shape = [layer_shape[axis] for axis in self.order]
        layers = [
            jnp.transpose(layer.reshape(transposed_shape), np.argsort(self.order).tolist()) for layer in variables
        ]
        return jnp.stack(layers).reshape(leaf_shape)


def leaf_names(params: Any) -> list[str]:
    """Gives each leaf's path, such as `params/Dense_0/kernel`."""
    names: dict[str, None] = {}
    for path, _ in jax.tree.leaves_with_path(params):
        names[unique_name(jax.tree_util.keystr(path, simple=True, separator="/"), names)] = None
    return list(names)


def layouts_of(params: Any) -> list[Layout]:
    """Finds the layout of each leaf in a tree of parameters."""
    paths = [path for path, _ in jax.tree.leaves_with_path(params)]
    names = [re.sub(r"/\.?value$", "", name) for name in leaf_names(params)]  # Flax NNX boxes each array.
    shapes = [jnp.shape(leaf) for leaf in jax.tree.leaves(params)]
    by_name = dict(zip(names, shapes, strict=True))
    owners = [_equinox_owner(params, path) for path in paths]
    is_clue = [_has_extra_axis(name, owner, by_name) for name, owner in zip(names, owners, strict=True)]
    stacked = {name for clue, found in zip(names, is_clue, strict=True) if found for name in _scan_of(clue, by_name)}

    layouts = []
    for name, shape, owner in zip(names, shapes, owners, strict=True):
        layer_shape = shape[1:] if name in stacked else shape
        layout = _in_flax(name, layer_shape, by_name) if owner is None else _in_equinox(name, layer_shape, owner)
        layouts.append(layout._replace(layers=shape[0]) if name in stacked else layout)
    return layouts


def _in_flax(name: str, shape: Shape, shapes: Mapping[str, Shape]) -> Layout:
    axes = tuple(range(len(shape)))
    if re.search(r"(^|/)ConvTranspose_\d+/kernel$", name):  # Keras and PyTorch have its inputs last.
        return _transposed(shape, (*axes[:-2], axes[-1], axes[-2]))
    return Layout(None, axes, shape_by_name(name, shape, shapes))


def _in_equinox(name: str, shape: Shape, owner: object) -> Layout:
    field = name.rpartition("/")[2]
    size_axes = tuple(range(2, len(shape)))
    if field == "bias" and hasattr(owner, "num_spatial_dims"):  # It is [out, 1, 1].
        return Layout.plain(shape)._replace(shape=(math.prod(shape),))
    if "weight" not in field or len(shape) < 2 or _is_a(owner, *_AS_IN_KERAS):
        return Layout.plain(shape)
    return _transposed(shape, (*size_axes, 0, 1) if _is_a(owner, "ConvTranspose") else (*size_axes, 1, 0))


def _transposed(shape: Shape, order: tuple[int, ...]) -> Layout:
    return Layout(None, order, tuple(shape[axis] for axis in order))


def _equinox_owner(params: Any, path: KeyPath) -> object | None:
    """Finds the Equinox module that a leaf is an attribute of, if there is one."""
    owner = params
    for key in path[:-1]:
        owner = _child(owner, key)
    return owner if any(base.__module__.startswith("equinox") for base in type(owner).__mro__) else None


def _child(node: Any, key: object) -> object:
    if isinstance(key, jax.tree_util.GetAttrKey):
        return getattr(node, key.name, None)
    if isinstance(key, jax.tree_util.DictKey) and isinstance(node, dict):
        return node.get(key.key)
    return node[key.idx] if isinstance(key, jax.tree_util.SequenceKey) and isinstance(node, list | tuple) else None


def _is_a(owner: object, *class_names: str) -> bool:
    return any(base.__name__ in class_names for base in type(owner).__mro__)


def _has_extra_axis(name: str, owner: Any, shapes: Mapping[str, Shape]) -> bool:
    """Whether a leaf has more axes than one layer of its kind would."""
    *scopes, field = name.split("/")
    rank = len(shapes[name])
    if owner is not None:
        if hasattr(owner, "num_spatial_dims"):
            return field == "weight" and rank > owner.num_spatial_dims + 2
        return "weight" in field and rank > 2 and _is_a(owner, "Linear", "GRUCell", "LSTMCell")
    if attention_input_axes(name, shapes):
        return field == "kernel" and rank > 3
    if field in _VECTORS:
        return rank > 1
    is_dense = bool(scopes and _DENSE.fullmatch(scopes[-1]))
    return (is_dense and rank > 2) or (rank > 2 and any(map(_SCANNED.fullmatch, scopes)))


def _scan_of(clue: str, shapes: Mapping[str, Shape]) -> list[str]:
    """Finds the largest subtree around `clue` whose leaves all have its first axis, as those under a scan do."""
    layers = shapes[clue][:1]
    found: list[str] = []
    scopes = clue.split("/")[:-1]
    for depth in reversed(range(len(scopes) + 1)):
        prefix = "".join(f"{scope}/" for scope in scopes[:depth])
        within = [name for name in shapes if name.startswith(prefix)]
        if not all(len(shapes[name]) > 1 and shapes[name][:1] == layers for name in within):
            break
        found = within
    has_matrices = any(len(shapes[name]) > 2 for name in found)
    return found if has_matrices else []
