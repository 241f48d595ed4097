"""Chooses a runner for each net and an estimator for each problem, as the options ask."""

from collections.abc import Mapping
from typing import NamedTuple

import tensorflow as tf

from l2l.errors import UserError
from l2l.meta.binding.binding import Binding
from l2l.meta.estimators.backprop import Backprop
from l2l.meta.estimators.base import Estimator
from l2l.meta.estimators.evolution import Evolution
from l2l.meta.options import UnrollOptions
from l2l.meta.unroll import fused
from l2l.meta.unroll.loop import Group, Reshape
from l2l.meta.unroll.particles import as_particles
from l2l.meta.unroll.paths import Outlook
from l2l.meta.unroll.runner import JointRunner, Runner
from l2l.nets.assignments import NamesByNet
from l2l.nets.base import Net
from l2l.nets.joint import JointNet
from l2l.nets.layouts import net_shapes
from l2l.nets.rule_net import RuleNet
from l2l.nets.weights import Variables, trained_variables


class Wiring(NamedTuple):
    """How nets and problems fit together. It holds neither, so it can be sent to another process."""

    options: UnrollOptions
    outlook: Outlook
    is_fused: dict[str, bool]  # for each net that has variables to step
    places: list[dict[str, list[int]]]  # for each problem, those of each net's variables in `x`
    reshapes: list[dict[int, Reshape]]  # for each problem, by place

    @property
    def backend(self) -> str:
        """`fused` if any net runs in the kernel, and otherwise `tensorflow`."""
        return "fused" if any(self.is_fused.values()) else "tensorflow"


class Assembly:
    """Nets that are ready to run on the problems of a wiring.

    Attributes:
        weights: The trained weights of each net that has any.
        weight_list: All of those.
    """

    def __init__(self, nets: Mapping[str, Net], wiring: Wiring) -> None:
        self.wiring = wiring
        self._runners = {
            net_id: _runner(nets[net_id], is_fused, wiring.options) for net_id, is_fused in wiring.is_fused.items()
        }
        weights = {net_id: trained_variables(net) for net_id, net in nets.items()}
        self.weights: dict[str, Variables] = {net_id: own for net_id, own in weights.items() if own}
        self.weight_list = [weight for own in self.weights.values() for weight in own.values()]

    def estimators(self, bindings: list[Binding]) -> list[Estimator]:
        """One for each problem. Those that a family has twice share theirs, and so its graphs."""
        distinct = {binding: member for member, binding in enumerate(bindings)}
        estimators = {binding: self.estimator(member, binding) for binding, member in distinct.items()}
        return [estimators[binding] for binding in bindings]

    def estimator(self, member: int, binding: Binding) -> Estimator:
        """That of one problem, given its number in the family."""
        names = list(binding.variables)
        groups = []
        for net_id, places in self.wiring.places[member].items():
            runner = self._runners[net_id]
            if isinstance(runner.net, JointNet):
                groups.append(Group(net_id, JointRunner(runner.net, [names[place] for place in places]), places))
            else:
                groups.append(Group(net_id, runner, places, self.wiring.reshapes[member]))
        if self.wiring.options.estimator == "backprop":
            return Backprop(binding, groups, self.wiring.options)
        return Evolution(binding, groups, self.wiring.options, self.wiring.outlook)


def wire(nets: Mapping[str, Net], bindings: list[Binding], assigned: NamesByNet, options: UnrollOptions) -> Wiring:
    """Decides what runs each net, and finds its variables in each problem."""
    is_fused = {
        net_id: _is_fused(nets[net_id], _variables(names, bindings), options)
        for net_id, names in assigned.items()
        if names
    }
    places = [_places(binding, assigned) for binding in bindings]
    return Wiring(options, Outlook(members=len(bindings)), is_fused, places, list(map(_reshapes, bindings)))


def _variables(names: list[str], bindings: list[Binding]) -> list[tf.Variable]:
    return [binding.variables[name] for binding in bindings for name in names if name in binding.variables]


def _places(binding: Binding, assigned: NamesByNet) -> dict[str, list[int]]:
    places = {
        net_id: [place for place, name in enumerate(binding.variables) if name in names]
        for net_id, names in assigned.items()
    }
    return {net_id: own for net_id, own in places.items() if own}


def _reshapes(binding: Binding) -> dict[int, Reshape]:
    shapes = binding.model.shapes
    pairs = enumerate(zip(shapes.values(), net_shapes(shapes).values(), strict=True))
    return {place: Reshape(len(shape), net_shape) for place, (shape, net_shape) in pairs if shape != net_shape}


def _is_fused(net: Net, variables: list[tf.Variable], options: UnrollOptions) -> bool:
    obstacle = fused.obstacle(net, variables)
    if obstacle and options.backend == "fused" and trained_variables(net):
        raise UserError(f'the fused kernel can\'t run this: {obstacle}; use "auto"', "backend")
    if options.backend == "auto":
        is_for_xla = options.compile == "always" and options.estimator != "backprop"
        return not (obstacle or is_for_xla or tf.config.get_visible_devices("GPU"))
    return options.backend == "fused" and not obstacle


def _runner(net: Net, is_fused: bool, options: UnrollOptions) -> Runner:
    if is_fused and isinstance(net, RuleNet):
        runner: Runner = fused.runner_for(net, options.second_derivatives)
    else:
        runner = Runner(net, options.second_derivatives)
    return runner if options.estimator == "backprop" else as_particles(runner, options.particles)
