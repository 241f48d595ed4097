"""The inner loop of a TensorFlow task's particles, which chooses between the compiled and the plain unroll.

The two round differently, so the choice never depends on a clock.
"""

import re
from typing import cast

import numpy as np
import tensorflow as tf

from l2l._tensorflow.pure import ImpureError
from l2l.meta.binding.binding import Binding, Values
from l2l.meta.unroll.compiled import CompiledUnroll
from l2l.meta.unroll.inner_loop import TensorFlowLoop
from l2l.meta.unroll.loop import Group, Unroll
from l2l.meta.unroll.particles import Particles, Population, averaged
from l2l.tasks.base import Episode, Losses, NetWeights
from l2l.tasks.options import RunSize, UnrollOptions

BATCHED = "compiled and batched"
IN_TURN = "compiled, one after another"

_STEPS_WORTH_COMPILING = 30_000  # summed over the particles. They take about as long as compiling does.
_MOST_COMPILED_FOR_GOOD = 64  # tasks, since only a process's end frees compiled code
_UNSUPPORTED_OP = re.compile(r"No registered '(\w+)' OpKernel")


class ParticleLoop(TensorFlowLoop):
    """Runs a TensorFlow task's particles compiled or plainly. Both lay out an episode alike, so it may change paths."""

    def __init__(self, binding: Binding, groups: list[Group], options: UnrollOptions, run_size: RunSize) -> None:
        super().__init__(binding, groups)
        self._options = options
        self._run_size = run_size
        self._plain = Unroll(Population(binding, options.particles), groups)
        self._compiled: CompiledUnroll | None = None
        self._obstacle = self._known_obstacle()
        self._steps = 0

    def start(self, key: int, horizon: int | None) -> Episode:
        return self._plain.start(key, horizon)

    def unroll(
        self, weights: NetWeights, episode: Episode, length: int, only_last_target: bool = False
    ) -> tuple[Episode, Losses[np.ndarray]]:
        self._load(weights)
        self._steps += length
        if not self._obstacle and self._is_long_enough():
            try:
                return self._run_compiled(episode, length, only_last_target)
            except ImpureError as error:
                self._obstacle = str(error)
        self.path = f"uncompiled, since {self._obstacle or 'the run is short'}"
        episode, losses, _ = self._plain.run(episode, length, only_last_target=only_last_target)
        return episode, losses

    def _values(self, episode: Episode) -> Values:
        x, data, state = episode.state.position.values
        return Values(averaged(x), data, averaged(state))

    def _run_compiled(
        self, episode: Episode, length: int, only_last_target: bool
    ) -> tuple[Episode, Losses[np.ndarray]]:
        self._compiled = self._compiled or CompiledUnroll(self._binding, self._groups)
        self.path = BATCHED if self._compiled.is_batched else IN_TURN
        try:
            after, losses = self._compiled.run(episode, length, only_last_target)
        except (tf.errors.InvalidArgumentError, tf.errors.UnimplementedError, tf.errors.InternalError) as error:
            # If the fault is the problem's own, the plain path will report it.
            unsupported = _UNSUPPORTED_OP.search(error.message)
            raise ImpureError(f"XLA lacks {unsupported[1]}" if unsupported else "XLA can't compile it") from None
        if np.isnan(losses.training).any() or np.isnan(losses.target[-1:] if only_last_target else losses.target).any():
            self._plain.run(episode, length, only_last_target=only_last_target)  # for its error, if an index was wrong
        return after, losses

    def _is_long_enough(self) -> bool:
        planned = self._run_size.steps_per_task
        steps = self._steps if planned is None else planned
        return self._options.compile == "always" or steps * self._options.particles >= _STEPS_WORTH_COMPILING

    def _known_obstacle(self) -> str | None:
        if self._options.compile == "never":
            return 'compile is "never"'
        for group in self._groups:
            obstacle = cast(Particles, group.runner).obstacle_to_compiling
            if obstacle:
                return obstacle
        if self._options.compile == "always":
            return None
        if any("Conv" in op_type for op_type in self._binding.discovery.op_types if "Convert" not in op_type):
            return "XLA's convolutions are slower"
        if self._run_size.tasks > _MOST_COMPILED_FOR_GOOD and not self._run_size.has_workers:
            return f"a family of over {_MOST_COMPILED_FOR_GOOD} needs workers, which bound the compiled code's memory"
        return None
