"""Any net's weights as `{layer: {field: array}}`."""

import numpy as np
import tensorflow as tf

from l2l._support.naming import Weights, flattened, nested, unique_name
from l2l.errors import UserError, listing
from l2l.nets.base import Net


def named_variables(net: Net) -> dict[str, tf.Variable]:
    """The net's variables by `layer/field`. One that is in no layer counts as in `net`."""
    scope = net.name_scope.name
    named: dict[str, tf.Variable] = {}
    for variable in tf.Module.variables.fget(net):  # Sonnet's own property refuses a net without any
        name = variable.name.removesuffix(":0").removeprefix(scope)
        named[unique_name(name if "/" in name else f"net/{name}", named)] = variable
    return named


def trained_variables(net: Net) -> dict[str, tf.Variable]:
    return {name: variable for name, variable in named_variables(net).items() if variable.trainable}


def get_weights(net: Net) -> Weights:
    return nested({name: variable.numpy() for name, variable in named_variables(net).items()})


def set_weights(net: Net, weights: Weights) -> None:
    """Changes all of the net's weights, or none if they don't fit."""
    variables = named_variables(net)
    arrays = flattened(weights)
    if arrays.keys() != variables.keys():
        raise UserError(f"it holds {listing(sorted(arrays))}, but the net has {listing(sorted(variables))}")
    for name, variable in variables.items():
        if arrays[name].shape != tuple(variable.shape):
            raise UserError(
                f"its {name} has shape {list(arrays[name].shape)}, but the net's has {list(variable.shape)}"
            )
        with np.errstate(over="ignore"):
            arrays[name] = arrays[name].astype(variable.dtype.as_numpy_dtype)
        if not np.isfinite(arrays[name]).all():
            raise UserError(f"its {name} holds values that are not finite")
    for name, variable in variables.items():
        variable.assign(arrays[name])
