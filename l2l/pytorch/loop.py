"""The inner loops of a PyTorch task."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple, cast

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from l2l._support.seeds import derive_seed
from l2l.frameworks.torch.arrays import TORCH
from l2l.nets.stepper import Chosen
from l2l.pytorch.batched import load_means
from l2l.pytorch.models import Tensors, TorchProblem, evaluating, isolated, seed_generators, trained_parameters
from l2l.pytorch.optimizers import NetOptimizer
from l2l.pytorch.runs import Run, SingleRun
from l2l.tasks.base import Episode, Losses, NetWeights
from l2l.tasks.objectives import check_steps
from l2l.tasks.sampling import evaluation_seeds

_BLOWN_UP_WEIGHT = 1e6
_FEATURE_SAMPLES = 16  # in an unroll

Features = Sequence[tuple[str, torch.Tensor]]  # samples of `Rule.last_features`, with their nets' ids


@dataclass
class _Live:
    """Holds an episode's run, until an unroll takes it over."""

    run: Run | None = None


class _State(NamedTuple):
    """An episode's state. A run changes in place, so an episode that it has gone past is replayed from its start."""

    live: _Live
    unrolls: tuple[tuple[NetWeights, int], ...] = ()  # the weights and the length of each so far
    features: Features = ()  # from the last unroll


class TorchLoop:
    """Runs one optimizer on a PyTorch task, or all of its particles at once.

    Args:
        problem: The task's problem.
        new_run: Starts a run, given an episode's key and horizon.
        net_ids: The nets that step some of the variables.
        validates: Whether the target is the validation loss.
        device: The model's device.
        particles: How many a run has, if it has any.
        samples_features: Whether to record `Rule.last_features`, for `feature_moments`.
    """

    backend = "torch"

    def __init__(
        self,
        problem: TorchProblem,
        new_run: Callable[[int, int | None], Run],
        net_ids: list[str],
        validates: bool,
        device: torch.device,
        particles: int | None = None,
        samples_features: bool = False,
    ) -> None:
        self.net_ids = net_ids
        self.path = "batched" if particles else None
        self._samples_features = samples_features
        self._problem = problem
        self._new_run = new_run
        self._validates = validates
        self._device = device
        self._loss_shape = (particles,) if particles else ()

    def start(self, key: int, horizon: int | None) -> Episode:
        return Episode(key, horizon, step=0, state=_State(_Live()))

    def unroll(
        self, weights: NetWeights, episode: Episode, length: int, only_last_target: bool = False
    ) -> tuple[Episode, Losses[np.ndarray]]:
        with isolated(self._device):
            run = self._run_at(episode)
            episode.state.live.run = None
            losses, features = self._take_steps(run, weights, episode, length, only_last_target)
        state = _State(_Live(run), (*episode.state.unrolls, (weights, length)), features)
        return episode._replace(step=episode.step + length, state=state), losses

    def variables(self, episode: Episode) -> dict[str, np.ndarray]:
        with self.model_of(episode) as model:
            return _arrays(trained_parameters(model))

    def gradients(self, episode: Episode) -> dict[str, np.ndarray]:
        with isolated(self._device):
            seed = int(evaluation_seeds(episode, 1)[0, 0])
            return _arrays(cast(SingleRun, self._run_at(episode)).gradients(seed))

    def feature_moments(self, episode: Episode) -> dict[str, np.ndarray]:
        return _moments(episode.state.features)

    def hyperparameters(self, weights: NetWeights, episode: Episode) -> Chosen:
        return self._net_optimizer(weights, episode).hyperparameters()

    def proposed_steps(
        self, weights: NetWeights, episode: Episode, gradients: Mapping[str, np.ndarray]
    ) -> dict[str, np.ndarray]:
        tensors = {name: torch.tensor(gradient) for name, gradient in gradients.items()}
        return _arrays(self._net_optimizer(weights, episode).proposed_steps(tensors))

    def metrics(self, episode: Episode) -> dict[str, float]:
        with self.model_of(episode) as model, evaluating(model):
            seed_generators(derive_seed(episode.key, "metrics"), self._device)
            return self._problem.metrics(model)

    @contextmanager
    def model_of(self, episode: Episode) -> Iterator[nn.Module]:
        """Gives an episode's model, with the weights that its results are reported at."""
        with isolated(self._device), self._run_at(episode).reported_model() as model:
            yield model

    def _net_optimizer(self, weights: NetWeights, episode: Episode) -> NetOptimizer:
        with isolated(self._device):
            run = cast(SingleRun, self._run_at(episode))
        run.use_weights(weights)
        return cast(NetOptimizer, run.optimizer)

    def _run_at(self, episode: Episode) -> Run:
        live = episode.state.live
        if live.run is None:
            run = self._new_run(episode.key, episode.horizon)
            step = 0
            for weights, length in episode.state.unrolls:
                self._take_steps(run, weights, episode._replace(step=step), length, only_last_target=True)
                step += length
            live.run = run
        return live.run

    def _take_steps(
        self, run: Run, weights: NetWeights, episode: Episode, length: int, only_last_target: bool
    ) -> tuple[Losses[np.ndarray], Features]:
        run.use_weights(weights)
        features = []
        sampled_steps = check_steps(length, _FEATURE_SAMPLES) if self._samples_features else []
        # They stay on the device until the end, so that no step waits for it.
        training, validation = torch.full((2, length + 1, *self._loss_shape), math.nan, device=self._device)
        try:
            for t, (training_seed, validation_seed) in enumerate(evaluation_seeds(episode, length).tolist()):
                is_reported = t == length or not only_last_target
                if self._validates and is_reported:
                    validation[t] = run.validation_loss(validation_seed)
                training[t] = run.step(training_seed, is_reported) if t < length else run.training_loss(training_seed)
                if t + 1 in sampled_steps:
                    features += [(net_id, rows.clone()) for net_id, rows in run.features()]
        except (RuntimeError, ValueError):
            if not _has_blown_up(run):  # Some losses, such as binary cross-entropy, raise an error at a NaN.
                raise
        losses = Losses(validation if self._validates else training, training)
        return Losses(*(series.numpy(force=True).astype(np.float64) for series in losses)), features


class InTurnLoop:
    """Runs a PyTorch task's particles one after another, each as an episode of its own."""

    backend = "torch"

    def __init__(self, single: TorchLoop, particles: int, reason: str) -> None:
        self.net_ids = single.net_ids
        self.path: str | None = f"one after another, since {reason}"
        self._single = single
        self._particles = particles

    def start(self, key: int, horizon: int | None) -> Episode:
        return Episode(key, horizon, step=0, state=[self._single.start(key, horizon) for _ in range(self._particles)])

    def unroll(
        self, weights: NetWeights, episode: Episode, length: int, only_last_target: bool = False
    ) -> tuple[Episode, Losses[np.ndarray]]:
        particles = []
        losses = []
        for index, particle in enumerate(episode.state):
            particle_weights = {net_id: [array[index] for array in arrays] for net_id, arrays in weights.items()}
            particle, particle_losses = self._single.unroll(particle_weights, particle, length, only_last_target)
            if particle.step == particle.horizon:
                particle.state.live.run = None  # So a large model is in memory only once.
            particles.append(particle)
            losses.append(particle_losses)
        return episode._replace(step=episode.step + length, state=particles), Losses(*np.stack(losses, axis=-1))

    def variables(self, episode: Episode) -> dict[str, np.ndarray]:
        return self._single.variables(self._mean(episode))

    def gradients(self, episode: Episode) -> dict[str, np.ndarray]:
        return self._single.gradients(self._mean(episode))

    def feature_moments(self, episode: Episode) -> dict[str, np.ndarray]:
        return _moments([sample for particle in episode.state for sample in particle.state.features])

    def metrics(self, episode: Episode) -> dict[str, float]:
        return self._single.metrics(self._mean(episode))

    def _mean(self, episode: Episode) -> Episode:
        """Makes an episode whose model is the particles' mean."""
        by_particle = []
        for particle in episode.state:
            with self._single.model_of(particle) as model:
                by_particle.append(trained_parameters(model) | dict(model.named_buffers()))
        mean = self._single.start(episode.key, episode.horizon)
        with self._single.model_of(mean) as model:
            load_means(model, {name: torch.stack([each[name] for each in by_particle]) for name in by_particle[0]})
        return mean._replace(step=episode.step)


def _moments(features: Features) -> dict[str, np.ndarray]:
    by_net = defaultdict(list)
    for net_id, rows in features:
        by_net[net_id].append(functional.pad(rows.flatten(0, -2), (0, 1), value=1.0))
    joined = {net_id: torch.cat(parts).numpy(force=True).astype(np.float64) for net_id, parts in by_net.items()}
    return {net_id: np.einsum("ri,rj->ij", rows, rows) / len(rows) for net_id, rows in joined.items()}


def _arrays(tensors: Tensors) -> dict[str, np.ndarray]:
    return {name: TORCH.widened(tensor).numpy(force=True).copy() for name, tensor in tensors.items()}


def _has_blown_up(run: Run) -> bool:
    with run.reported_model() as model:
        return not all((weight.abs() < _BLOWN_UP_WEIGHT).all() for weight in trained_parameters(model).values())
