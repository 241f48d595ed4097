"""Chooses a runner for each net and an estimator for each problem, as the options ask."""

from collections.abc import Mapping

import tensorflow as tf

from l2l.errors import UserError
from l2l.meta.binding.binding import Binding
from l2l.meta.estimators.backprop import Backprop
from l2l.meta.estimators.base import Estimator
from l2l.meta.estimators.evolution import Evolution
from l2l.meta.objectives import OBJECTIVES
from l2l.meta.options import UnrollOptions
from l2l.meta.unroll import fused
from l2l.meta.unroll.loop import Group
from l2l.meta.unroll.particles import as_particles
from l2l.meta.unroll.runner import JointRunner, Runner
from l2l.nets.assignments import NamesByNet
from l2l.nets.base import Net
from l2l.nets.joint import JointNet
from l2l.nets.rule_net import RuleNet
from l2l.nets.weights import Variables, trained_variables


class Assembly:
    """Nets and problems, ready to run.

    Attributes:
        estimators: One for each problem.
        weights: The trained weights of each net that has any.
        backend: `fused` if any net runs in the kernel, and otherwise `tensorflow`.
    """

    def __init__(
        self, nets: Mapping[str, Net], bindings: list[Binding], assigned: NamesByNet, options: UnrollOptions
    ) -> None:
        runners = {
            net_id: _runner(nets[net_id], _variables(names, bindings), options)
            for net_id, names in assigned.items()
            if names
        }
        self.estimators = [_estimator(binding, _groups(binding, runners, assigned), options) for binding in bindings]
        weights = {net_id: trained_variables(net) for net_id, net in nets.items()}
        self.weights: dict[str, Variables] = {net_id: own for net_id, own in weights.items() if own}
        self.backend = "fused" if any(runner.backend == "fused" for runner in runners.values()) else "tensorflow"


def _variables(names: list[str], bindings: list[Binding]) -> list[tf.Variable]:
    return [binding.variables[name] for binding in bindings for name in names if name in binding.variables]


def _runner(net: Net, variables: list[tf.Variable], options: UnrollOptions) -> Runner:
    obstacle = fused.obstacle(net, variables)
    if obstacle and options.backend == "fused" and trained_variables(net):
        raise UserError(f'the fused kernel can\'t run this: {obstacle}; use "auto"', "backend")
    is_kernel_wanted = options.backend == "fused" or (
        options.backend == "auto" and not tf.config.get_visible_devices("GPU")
    )
    if is_kernel_wanted and not obstacle and isinstance(net, RuleNet):
        runner: Runner = fused.runner_for(net, options.second_derivatives)
    else:
        runner = Runner(net, options.second_derivatives)
    return runner if options.estimator == "backprop" else as_particles(runner, options.particles)


def _groups(binding: Binding, runners: dict[str, Runner], assigned: NamesByNet) -> list[Group]:
    groups = []
    for net_id, runner in runners.items():
        places = {name: place for place, name in enumerate(binding.variables) if name in assigned[net_id]}
        if isinstance(runner.net, JointNet):
            runner = JointRunner(runner.net, names=list(places))
        if places:
            groups.append(Group(net_id, runner, list(places.values())))
    return groups


def _estimator(binding: Binding, groups: list[Group], options: UnrollOptions) -> Estimator:
    objective = OBJECTIVES[options.objective]
    if options.estimator == "backprop":
        return Backprop(binding, groups, objective, options.second_derivatives)
    return Evolution(binding, groups, objective, options)
