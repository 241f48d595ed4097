"""The task of a family, and the random draws, that a seed gives each episode."""

from typing import NamedTuple

import numpy as np

from l2l._support.seeds import derive_seed
from l2l.tasks.base import Episode

_WORDS_PER_STEP = 4  # Philox gives this many for each count.
_DROPPED_BITS = 33  # A 64-bit word becomes an int32 that isn't negative.


class EpisodeSample(NamedTuple):
    """The task and the random draws of one episode."""

    task: int  # its index in the family
    key: int


def sample_episode(seed: int, episode: int, tasks: int) -> EpisodeSample:
    """Samples the numbered episode. Episodes go through a family in a new random order each time round."""
    key = derive_seed(seed, "episode", episode)
    if tasks == 1:
        return EpisodeSample(0, key)
    rounds, place = divmod(episode, tasks)
    order = np.random.default_rng(derive_seed(seed, "members", rounds)).permutation(tasks)
    return EpisodeSample(int(order[place]), key)


def evaluation_seeds(episode: Episode, length: int) -> np.ndarray:
    """Draws a seed for each of an unroll's evaluations. A step gets the same one however the episode is cut up."""
    generator = np.random.Philox(key=episode.key, counter=episode.step)
    words = generator.random_raw(_WORDS_PER_STEP * (length + 1)).reshape(-1, _WORDS_PER_STEP)
    before_steps = words[:-1, :2]
    after_last_step = words[-1:, 2:]  # It is at the x of the next unroll's first, but on a batch of its own.
    return (np.concatenate([before_steps, after_last_step]) >> _DROPPED_BITS).astype(np.int32)
