"""What a seed makes of an episode's number, in whichever process asks."""

from typing import NamedTuple

import numpy as np

from l2l._support.seeds import derive_seed


class Lot(NamedTuple):
    """What falls to one episode."""

    member: int  # of the family
    key: int  # fixes all of its random draws


def lot_of(seed: int, episode: int, members: int) -> Lot:
    """Episodes go through a family in a new random order each time round."""
    key = derive_seed(seed, "episode", episode)
    if members == 1:
        return Lot(0, key)
    rounds, place = divmod(episode, members)
    order = np.random.default_rng(derive_seed(seed, "members", rounds)).permutation(members)
    return Lot(int(order[place]), key)
