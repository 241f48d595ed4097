"""The episodes that train side by side, one in each lane: which they are, how long, and how far they have come."""

import math
from dataclasses import asdict, dataclass, field

import numpy as np

from l2l._support.seeds import derive_seed
from l2l.checkpoint.state import StateTree
from l2l.experiment.scores import LAST_STEPS, final_loss
from l2l.experiment.settings import TrainSettings
from l2l.experiment.training.orders import Order, WeightArrays
from l2l.meta.order import lot_of
from l2l.meta.unroll.loop import Losses


@dataclass
class _Running:
    member: int
    key: int
    horizon: int
    step: int = 0
    last_losses: list[float] = field(default_factory=list)  # the target's
    last_training_losses: list[float] = field(default_factory=list)


class Lanes:
    """In step, all lanes start with an epoch, and it lasts as long as the longest of their episodes.

    Staggered, a lane starts a new episode whenever its last has ended, and episodes go on from one epoch to the next.
    An epoch then has as many updates as an episode of the greatest length has unrolls.

    Args:
        settings: The run's.
        seed: Fixes the episodes.
        members: The size of the family.
    """

    def __init__(self, settings: TrainSettings, seed: int, members: int) -> None:
        self._settings = settings
        self._seed = seed
        self._members = members
        self._running: dict[int, _Running] = {}  # by lane
        self._next_episode = 0
        self._greatest_horizon = settings.num_steps
        self._updates_left = 0  # in the epoch
        self._recent_weights: list[WeightArrays] = []  # one for each update that a running episode has seen

    def begin_epoch(self, epoch: int, weights: WeightArrays) -> None:
        """Fills the lanes."""
        self._greatest_horizon = self._grown_horizon(epoch)
        self._updates_left = self._unrolls_in(self._greatest_horizon)
        if self._settings.stagger and self._running:
            return
        count = self._settings.episodes_per_update
        self._next_episode = epoch * count
        self._running = {lane: self._new_episode() for lane in range(count)}
        self._recent_weights = []
        if self._settings.stagger:
            for lane, running in self._running.items():  # Each has a head start, taken with today's weights.
                running.step = self._unrolls_in(running.horizon) * lane // count * self._settings.unroll_length
            self._recent_weights = [weights] * self._updates_left

    def next_orders(self) -> list[Order]:
        """Those of the next update, or none if the epoch is over."""
        if not self._updates_left:
            return []
        return [self._order(lane, running) for lane, running in self._running.items()]

    def advance(self, lane: int, both: Losses[np.ndarray]) -> Losses[float] | None:
        """Takes in an unroll's losses f_0 … f_T. Returns the episode's final losses, if it has ended."""
        running = self._running[lane]
        losses = both.target
        running.step += len(losses) - 1
        was_measured_throughout = not np.isnan(losses[0])
        newest = running.last_losses + losses[:-1].tolist() if was_measured_throughout else [float(losses[-1])]
        running.last_losses = newest[-LAST_STEPS:]
        running.last_training_losses = (running.last_training_losses + both.training[:-1].tolist())[-LAST_STEPS:]
        if running.step < running.horizon:
            return None
        self.end(lane)
        return Losses(final_loss(running.last_losses), final_loss(running.last_training_losses))

    def end(self, lane: int) -> None:
        """Ends a lane's episode where it stands."""
        if self._settings.stagger:
            self._running[lane] = self._new_episode()
        else:
            del self._running[lane]

    def end_update(self, weights: WeightArrays) -> None:
        """Notes the weights that the unrolls were taken with, in case an episode has to be run again."""
        self._updates_left -= 1
        if self._settings.stagger or self._settings.has_workers:
            self._recent_weights.append(weights)
            del self._recent_weights[: -self._unrolls_in(self._settings.num_steps)]

    def get_state(self) -> StateTree:
        """Between epochs. It is None unless episodes are under way."""
        if not self._running:
            return None
        running = [asdict(own) for own in self._running.values()]
        return {"running": running, "next_episode": self._next_episode, "recent_weights": list(self._recent_weights)}

    def set_state(self, state: StateTree) -> None:
        """Goes on from what `get_state` returned."""
        self._running = {}
        if state:
            self._running = {lane: _Running(**own) for lane, own in enumerate(state["running"])}
            self._next_episode = state["next_episode"]
            self._recent_weights = list(state["recent_weights"])

    def _order(self, lane: int, running: _Running) -> Order:
        length = min(self._settings.unroll_length, running.horizon - running.step)
        past = self._recent_weights[-self._unrolls_in(running.step) :] if running.step else []
        return Order(running.member, running.key, running.horizon, length, lane, running.step, past)

    def _new_episode(self) -> _Running:
        member, key = lot_of(self._seed, self._next_episode, self._members)
        self._next_episode += 1
        return _Running(member, key, self._drawn_horizon(key))

    def _drawn_horizon(self, key: int) -> int:
        greatest = self._greatest_horizon
        least = min(self._settings.min_num_steps or greatest, greatest)
        if least == greatest:
            return greatest
        share = np.random.default_rng(derive_seed(key, "horizon")).random()
        return round(least * (greatest / least) ** share)

    def _grown_horizon(self, epoch: int) -> int:
        """It grows geometrically over the first half of the run."""
        last = self._settings.num_steps
        first = self._settings.first_num_steps or last
        growth = min(1.0, 2 * epoch / self._settings.num_epochs)
        return round(first * (last / first) ** growth)

    def _unrolls_in(self, steps: int) -> int:
        return math.ceil(steps / self._settings.unroll_length)
