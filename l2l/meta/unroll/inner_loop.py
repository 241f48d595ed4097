"""The part that a TensorFlow task's inner loops share, with and without particles."""

import abc

import numpy as np
import tensorflow as tf

from l2l._support.seeds import derive_seed
from l2l.meta.binding.binding import Binding, Values
from l2l.meta.unroll.loop import Group
from l2l.tasks.base import Episode, NetWeights
from l2l.tasks.sampling import evaluation_seeds


class TensorFlowLoop(abc.ABC):
    """The part of `l2l.tasks.base.InnerLoop` that looks at an episode, and leaves it where it is."""

    def __init__(self, binding: Binding, groups: list[Group]) -> None:
        self.net_ids = [group.net_id for group in groups]
        self.backend = "fused" if any(group.runner.backend == "fused" for group in groups) else "tensorflow"
        self.path: str | None = None
        self._binding = binding
        self._groups = groups

    def variables(self, episode: Episode) -> dict[str, np.ndarray]:
        return self._by_name(self._values(episode).x)

    def gradients(self, episode: Episode) -> dict[str, np.ndarray]:
        values = self._values(episode)
        with self._binding.untouched():
            self._binding.load(values)
            _, gradients = self._binding.value_and_gradients(values.x, tf.constant(evaluation_seeds(episode, 1)[0]))
        return self._by_name(gradients)

    def feature_moments(self, episode: Episode) -> dict[str, np.ndarray]:
        return {}  # An unroll is one graph, which keeps no record of them.

    def metrics(self, episode: Episode) -> dict[str, float]:
        return self._binding.metrics(self._values(episode), derive_seed(episode.key, "metrics"))

    @abc.abstractmethod
    def _values(self, episode: Episode) -> Values:
        """Gives the values that the episode's results are reported at."""

    def _load(self, weights: NetWeights) -> None:
        for group in self._groups:
            group.runner.load(weights.get(group.net_id))

    def _by_name(self, tensors: list[tf.Tensor]) -> dict[str, np.ndarray]:
        return {name: np.asarray(tensor.numpy()) for name, tensor in zip(self._binding.variables, tensors, strict=True)}
