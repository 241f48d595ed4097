"""Reads and writes any net's weights as NumPy arrays, whether it is plain or a Sonnet module."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from l2l._support.naming import Weights, flattened, nested
from l2l.errors import UserError, listing
from l2l.nets.plain import PlainNet

if TYPE_CHECKING:
    from l2l.nets.modules.net import Net

AnyNet: TypeAlias = "PlainNet | Net"
Variable = Any  # a NumPy array, which is written in place, or a variable of TensorFlow's


class TrainedWeights:
    """Reads and writes the weights that meta-training changes, as lists of arrays by net id.

    Attributes:
        variables: The trained variables of each net that has any, by name.
    """

    def __init__(self, nets: Mapping[str, AnyNet]) -> None:
        found = {net_id: _variables(net, only_trained=True) for net_id, net in nets.items()}
        self.variables = {net_id: named for net_id, named in found.items() if named}

    def get(self) -> dict[str, list[np.ndarray]]:
        """Copies the weights."""
        return {net_id: list(map(_read, named.values())) for net_id, named in self.variables.items()}

    def set(self, weights: Mapping[str, list[np.ndarray]]) -> None:
        """Assigns weights like those that `get` returned."""
        for net_id, named in self.variables.items():
            for variable, value in zip(named.values(), weights[net_id], strict=True):
                _write(variable, value)


def get_weights(net: AnyNet) -> Weights:
    """Copies all of a net's weights."""
    return nested({name: _read(variable) for name, variable in _variables(net).items()})


def set_weights(net: AnyNet, weights: Weights) -> None:
    """Changes all of the net's weights, or raises a UserError and changes none."""
    variables = _variables(net)
    arrays = flattened(weights)
    if arrays.keys() != variables.keys():
        raise UserError(f"it holds {listing(sorted(arrays))}, but the net has {listing(sorted(variables))}")
    values = [_fitted(name, arrays[name], _read(variable)) for name, variable in variables.items()]
    for variable, value in zip(variables.values(), values, strict=True):
        _write(variable, value)


def _fitted(name: str, array: np.ndarray, like: np.ndarray) -> np.ndarray:
    if array.shape != like.shape:
        raise UserError(f"its {name} has shape {list(array.shape)}, but the net's has {list(like.shape)}")
    with np.errstate(over="ignore"):
        array = array.astype(like.dtype)
    if not np.isfinite(array).all():
        raise UserError(f"its {name} holds values that are not finite")
    return array


def _variables(net: AnyNet, only_trained: bool = False) -> dict[str, Variable]:
    if isinstance(net, PlainNet):
        return net.weights
    from l2l.nets.modules import weights

    return weights.trained_variables(net) if only_trained else weights.named_variables(net)


def _read(variable: Variable) -> np.ndarray:
    if isinstance(variable, np.ndarray):
        return variable.copy()
    from l2l._tensorflow import graphs

    return np.asarray(graphs.array_of(variable))


def _write(variable: Variable, value: np.ndarray) -> None:
    if isinstance(variable, np.ndarray):
        variable[...] = value
        return
    from l2l._tensorflow import graphs

    graphs.assign([variable], [value])
