"""A TensorFlow problem as a task."""

import weakref
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial

import tensorflow as tf

from l2l.errors import UserError
from l2l.meta.backprop import BackpropLoop
from l2l.meta.binding import batches, second_order
from l2l.meta.binding.binding import Binding
from l2l.meta.particle_loop import ParticleLoop
from l2l.meta.unroll import fused
from l2l.meta.unroll.loop import Group, Reshape
from l2l.meta.unroll.particles import as_particles
from l2l.meta.unroll.runner import Runner
from l2l.nets.layouts import net_shapes
from l2l.nets.modules.building import as_net
from l2l.nets.modules.net import Net
from l2l.nets.modules.weights import trained_variables
from l2l.tasks.base import TENSORFLOW, InnerOptimizer
from l2l.tasks.options import RunSize, UnrollOptions
from l2l.tasks.problems import Problem

# The tasks of a family share an optimizer's runners, whose kernels keep large buffers.
_runners: weakref.WeakKeyDictionary[InnerOptimizer, dict[tuple, Runner]] = weakref.WeakKeyDictionary()


class TensorFlowTask:
    """Meets `l2l.tasks.base.Task` for a callable that returns a TensorFlow loss.

    Args:
        problem: The callable.
        key: Fixes what the problem draws while it is traced.
        validates: Whether the target is the validation loss.
    """

    framework = TENSORFLOW
    most_steps: int | None = None

    def __init__(self, problem: Problem, key: int, validates: bool) -> None:
        self.binding = Binding(problem, key, validates)
        batches.check(self.binding)
        self.model = self.binding.model
        self.validates = validates

    def inner_loop(self, optimizer: InnerOptimizer, options: UnrollOptions) -> BackpropLoop:
        return BackpropLoop(self.binding, self._groups(optimizer, options), options)

    def particle_loop(self, optimizer: InnerOptimizer, options: UnrollOptions, run_size: RunSize) -> ParticleLoop:
        return ParticleLoop(self.binding, self._groups(optimizer, options), options, run_size)

    def adopt(self, make: Callable[..., object], rate: float) -> InnerOptimizer:
        from l2l.meta.keras_baseline import baseline_net  # Keras is slow to load.

        names = list(self.model.shapes)
        return InnerOptimizer({"net": baseline_net(partial(make, rate), names)}, {"net": names}, uses_layouts=False)

    def untouched(self) -> AbstractContextManager[None]:
        return self.binding.untouched()

    def require_repeatable(self, who_needs: str) -> None:
        batches.require_repeatable(self.binding, who_needs)

    def warn_if_unseeded(self) -> None:
        batches.warn_of_iterator(self.binding)

    def supports_second_derivatives(self) -> bool:
        return second_order.is_possible(self.binding)

    def probe(self) -> list[float]:
        return batches.probe(self.binding)

    def _groups(self, optimizer: InnerOptimizer, options: UnrollOptions) -> list[Group]:
        variables = list(self.binding.variables.values())
        reshapes = self._reshapes() if optimizer.uses_layouts else {}
        groups = []
        for net_id, names in optimizer.variables.items():
            places = [place for place, name in enumerate(self.binding.variables) if name in names]
            if places:
                runner = _shared_runner(optimizer, net_id, [variables[place] for place in places], options)
                groups.append(Group(net_id, runner, places, reshapes))
        return groups

    def _reshapes(self) -> dict[int, Reshape]:
        shapes = self.model.shapes
        pairs = enumerate(zip(shapes.values(), net_shapes(shapes).values(), strict=True))
        return {place: Reshape(len(shape), net_shape) for place, (shape, net_shape) in pairs if shape != net_shape}


def _shared_runner(
    optimizer: InnerOptimizer, net_id: str, variables: list[tf.Variable], options: UnrollOptions
) -> Runner:
    runners = _runners.setdefault(optimizer, {})
    key = net_id, frozenset(variable.dtype for variable in variables), options.model_dump_json()
    if key not in runners:
        net = optimizer.nets[net_id]
        runners[key] = _new_runner(net if isinstance(net, Net) else as_net(net), variables, options)
    return runners[key]


def _new_runner(net: Net, variables: list[tf.Variable], options: UnrollOptions) -> Runner:
    has_particles = options.estimator != "backprop"
    obstacle = fused.obstacle(net, variables)
    if obstacle and options.backend == "fused" and trained_variables(net):
        raise UserError(f'the fused kernel can\'t run this: {obstacle}; use "auto"', "backend")
    prefers_graph = (has_particles and options.compile == "always") or tf.config.get_visible_devices("GPU")
    is_fused = not obstacle and (options.backend == "fused" or (options.backend == "auto" and not prefers_graph))
    runner = (fused.runner_for if is_fused else Runner)(net, options.second_derivatives)
    return as_particles(runner, options.particles) if has_particles else runner
