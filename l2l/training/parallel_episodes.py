"""The episodes that train in parallel, one in each slot: which they are, how long, and how far they have come."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field

import numpy as np

from l2l._support.seeds import derive_seed
from l2l.checkpoint.state import StateTree
from l2l.outer.scores import LAST_STEPS, final_loss
from l2l.outer.unrolls import UnrollRequest
from l2l.specs.settings import TrainSettings
from l2l.tasks.base import Losses, NetWeights, flat_weights, weights_like
from l2l.tasks.sampling import sample_episode


@dataclass
class _Running:
    """One episode. Checkpoints store these fields by their names."""

    member: int  # its task's index in the family
    key: int
    horizon: int
    step: int = 0
    last_losses: list[float] = field(default_factory=list)  # the target's
    last_training_losses: list[float] = field(default_factory=list)


class ParallelEpisodes:
    """Decides which unrolls each outer step takes.

    An epoch is one episode in each slot. They start together, and it lasts as long as the longest.

    With `stagger`, a slot starts a new episode whenever its last has ended, and episodes go on from one epoch to the
    next. An epoch then has as many outer steps as an episode of the greatest length has unrolls.

    Args:
        settings: The run's settings.
        seed: Fixes the episodes.
        most_steps: The longest episode on each of the family's tasks.
    """

    def __init__(self, settings: TrainSettings, seed: int, most_steps: Sequence[int]) -> None:
        self._settings = settings
        self._seed = seed
        self._most_steps = most_steps
        self._running: dict[int, _Running] = {}  # by slot
        self._next_episode = 0
        self._greatest_horizon = settings.num_steps
        self._updates_left = 0  # in the epoch
        self._recent_weights: list[NetWeights] = []  # one for each update that a running episode has seen

    def begin_epoch(self, epoch: int, weights: NetWeights) -> None:
        """Fills the slots with episodes."""
        self._greatest_horizon = self._grown_horizon(epoch)
        self._updates_left = self._unrolls_in(self._greatest_horizon)
        if self._settings.stagger and self._running:
            return
        count = self._settings.episodes_per_update
        self._next_episode = epoch * count
        self._running = {slot: self._new_episode() for slot in range(count)}
        self._recent_weights = []
        if self._settings.stagger:
            for slot, running in self._running.items():  # Each has a head start, taken with the present weights.
                running.step = self._unrolls_in(running.horizon) * slot // count * self._settings.unroll_length
            self._recent_weights = [weights] * self._updates_left

    def next_requests(self) -> list[UnrollRequest]:
        """Lists the next outer step's unrolls, or none if the epoch is over."""
        if not self._updates_left:
            return []
        return [self._request(slot, running) for slot, running in self._running.items()]

    def advance(self, slot: int, losses: Losses[np.ndarray]) -> Losses[float] | None:
        """Takes in an unroll's losses f_0 … f_T. Returns the episode's final losses, if it has ended."""
        running = self._running[slot]
        target, training = losses
        running.step += len(target) - 1
        was_measured_throughout = not np.isnan(target[0])
        newest = running.last_losses + target[:-1].tolist() if was_measured_throughout else [float(target[-1])]
        running.last_losses = newest[-LAST_STEPS:]
        running.last_training_losses = (running.last_training_losses + training[:-1].tolist())[-LAST_STEPS:]
        if running.step < running.horizon:
            return None
        self.end(slot)
        return Losses(final_loss(running.last_losses), final_loss(running.last_training_losses))

    def end(self, slot: int) -> None:
        """Ends a slot's episode where it stands."""
        if self._settings.stagger:
            self._running[slot] = self._new_episode()
        else:
            del self._running[slot]

    def end_update(self, weights: NetWeights) -> None:
        """Records the weights that the unrolls were taken with, in case an episode has to be replayed."""
        self._updates_left -= 1
        if self._settings.stagger or self._settings.has_workers:
            self._recent_weights.append(weights)
            del self._recent_weights[: -self._unrolls_in(self._settings.num_steps)]

    def get_state(self) -> StateTree:
        """Gives what a checkpoint between epochs needs. It is None unless episodes are under way."""
        if not self._running:
            return None
        return {
            "running": list(map(asdict, self._running.values())),
            "next_episode": self._next_episode,
            "recent_weights": list(map(flat_weights, self._recent_weights)),
        }

    def set_state(self, state: StateTree, like: NetWeights) -> None:
        """Goes on from what `get_state` returned, given any weights of the same nets."""
        self._running = {}
        if state:
            self._running = {slot: _Running(**fields) for slot, fields in enumerate(state["running"])}
            self._next_episode = state["next_episode"]
            self._recent_weights = [weights_like(arrays, like) for arrays in state["recent_weights"]]

    def _request(self, slot: int, running: _Running) -> UnrollRequest:
        length = min(self._settings.unroll_length, running.horizon - running.step)
        return UnrollRequest(
            task=running.member,
            key=running.key,
            horizon=running.horizon,
            length=length,
            slot=slot,
            step=running.step,
            is_last=running.step + length == running.horizon,
            past_weights=self._recent_weights[-self._unrolls_in(running.step) :] if running.step else [],
        )

    def _new_episode(self) -> _Running:
        task, key = sample_episode(self._seed, self._next_episode, len(self._most_steps))
        self._next_episode += 1
        return _Running(task, key, self._drawn_horizon(key, min(self._greatest_horizon, self._most_steps[task])))

    def _drawn_horizon(self, key: int, greatest: int) -> int:
        least = min(self._settings.min_num_steps or greatest, greatest)
        if least == greatest:
            return greatest
        share = np.random.default_rng(derive_seed(key, "horizon")).random()
        return round(least * (greatest / least) ** share)

    def _grown_horizon(self, epoch: int) -> int:
        """Gives the epoch's greatest horizon, which grows geometrically over the first half of the run."""
        last = self._settings.num_steps
        first = self._settings.first_num_steps or last
        growth = min(1.0, 2 * epoch / self._settings.num_epochs)
        return round(first * (last / first) ** growth)

    def _unrolls_in(self, steps: int) -> int:
        return math.ceil(steps / self._settings.unroll_length)
