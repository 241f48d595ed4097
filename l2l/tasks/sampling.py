"""The task of a family, and the random draws, that a seed gives each episode."""

from typing import NamedTuple

import numpy as np

from l2l._support.seeds import derive_seed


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
