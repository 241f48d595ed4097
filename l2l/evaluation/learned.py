"""What a net has learned, as one episode shows it: its hyperparameters, or else its step against the gradient."""

import math
from collections import defaultdict
from itertools import pairwise

import numpy as np

from l2l._support.readable import Json
from l2l.tasks.base import Episode, InspectableLoop, NetWeights
from l2l.tasks.objectives import check_steps

Coordinates = dict[str, int]  # an index into each flattened variable

_MOST_READINGS = 100
_MOST_VARIABLES = 4
_SHARES_OF_THE_RUN = (0.02, 0.1, 0.3, 0.6, 0.95)
_GRADIENT_FACTORS = np.linspace(-3, 3, 25)  # of the coordinate's RMS gradient so far
_ADAM_DECAYS = (0.9, 0.999)
_ADAM_EPSILON = 1e-8


def what_was_learned(loop: InspectableLoop, weights: NetWeights, key: int, steps: int) -> dict[str, Json]:
    """Runs an episode, and records the nets' `hyperparameters` if they have any, and otherwise their `responses`."""
    start = loop.start(key, steps)
    after_a_step, _ = loop.unroll(weights, start, 1)
    if loop.hyperparameters(weights, after_a_step):
        return {"hyperparameters": _hyperparameters(loop, weights, start, steps)}
    return {"responses": _responses(loop, weights, start, steps)}


def _hyperparameters(loop: InspectableLoop, weights: NetWeights, episode: Episode, steps: int) -> dict[str, Json]:
    """Records each variable's hyperparameters, with the `step` that they are for, counted from 1."""
    series: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for start, end in pairwise([0, *check_steps(max(steps - 1, 1), _MOST_READINGS)]):
        episode, _ = loop.unroll(weights, episode, end - start)
        for variable, chosen in loop.hyperparameters(weights, episode).items():
            for name, value in ({"step": end + 1} | chosen).items():
                series[variable][name].append(value)
    return series


def _responses(loop: InspectableLoop, weights: NetWeights, episode: Episode, steps: int) -> dict[str, Json]:
    """Records, at several steps, the step that a coordinate would take for each of some gradients.

    The nets' states and the other gradients stay as they are, as in the appendix of Andrychowicz et al. (2016).
    """
    probed_steps = {max(1, math.floor(share * steps)) for share in _SHARES_OF_THE_RUN}
    coordinates: Coordinates = {}
    past: list[dict[str, float]] = []
    responses = defaultdict(list)
    for step in range(max(probed_steps) + 1):
        gradients = loop.gradients(episode)
        if step in probed_steps:  # before the step, since PyTorch replays an episode that it has gone past
            for name, response in _probed(loop, weights, episode, gradients, coordinates, past).items():
                responses[name].append({"step": step + 1, **response})
        episode, _ = loop.unroll(weights, episode, 1)
        if step == 0:
            coordinates = _usual_coordinates(gradients, loop.proposed_steps(weights, episode, gradients))
        past.append({name: float(gradients[name].flat[index]) for name, index in coordinates.items()})
    return responses


def _usual_coordinates(gradients: dict[str, np.ndarray], stepped: dict[str, np.ndarray]) -> Coordinates:
    """Picks some of the stepped variables, and in each the coordinate with the median size of gradient, zeros aside."""
    names = [name for name in stepped if gradients[name].size]
    coordinates = {}
    for name in names[:: math.ceil(len(names) / _MOST_VARIABLES) or 1]:
        sizes = np.abs(gradients[name]).ravel()
        coordinates[name] = int(np.argsort(sizes)[-1 - np.count_nonzero(sizes) // 2])
    return coordinates


@np.errstate(all="ignore")
def _probed(
    loop: InspectableLoop,
    weights: NetWeights,
    episode: Episode,
    gradients: dict[str, np.ndarray],
    coordinates: Coordinates,
    past: list[dict[str, float]],
) -> dict[str, Json]:
    histories = {name: np.array([row[name] for row in past]) for name in coordinates}
    tried = {name: _GRADIENT_FACTORS * np.sqrt(np.mean(history**2)) for name, history in histories.items()}
    changed = {name: gradient.copy() for name, gradient in gradients.items()}
    found = defaultdict(list)
    for number in range(len(_GRADIENT_FACTORS)):
        for name, index in coordinates.items():
            changed[name].flat[index] = tried[name][number]
        proposed = loop.proposed_steps(weights, episode, changed)
        for name, index in coordinates.items():
            found[name].append(float(proposed[name].flat[index]))
    return {
        name: {"gradients": tried[name], "steps": found[name], "adam_steps": _adam_steps(histories[name], tried[name])}
        for name in coordinates
    }


def _adam_steps(history: np.ndarray, gradients: np.ndarray) -> np.ndarray:
    """Computes Adam's step at a rate of 1 for each of some gradients, after the same past ones."""
    sequences = np.column_stack([np.tile(history, (len(gradients), 1)), gradients])
    ages = np.arange(len(history), -1, -1)
    mean_decay, square_decay = _ADAM_DECAYS
    mean = np.average(sequences, axis=1, weights=mean_decay**ages)
    square = np.average(sequences**2, axis=1, weights=square_decay**ages)
    return -mean / (np.sqrt(square) + _ADAM_EPSILON)
