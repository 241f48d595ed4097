"""This machine's GPUs, and who holds how much of each."""

import math
import os
import threading
from pathlib import Path

Shares = dict[str, float]  # by the name that CUDA_VISIBLE_DEVICES takes

_ROUNDING = 1e-9  # Ten tenths should fit in one.


def visible_gpus() -> list[str]:
    """Lists the names of the GPUs that this process may use."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is None:
        return [str(number) for number, _ in enumerate(Path("/dev").glob("nvidia[0-9]*"))]
    return [name.strip() for name in visible.split(",") if name.strip() not in ("", "-1")]


class Gpus:
    """Lends a part of one GPU, or several whole ones."""

    def __init__(self) -> None:
        self._free: Shares = dict.fromkeys(visible_gpus(), 1.0)
        self._given_back = threading.Condition()

    def __len__(self) -> int:
        return len(self._free)

    def room_for(self, amount: float) -> float:
        """Counts how many borrowers of `amount` fit at once."""
        if amount == 0:
            return math.inf
        if amount < 1:
            return len(self) * math.floor(1 / amount + _ROUNDING)
        return len(self) // math.ceil(amount)

    def borrow(self, amount: float) -> Shares:
        """Waits until there is room."""
        share = min(amount, 1)
        count = math.ceil(amount)
        with self._given_back:
            self._given_back.wait_for(lambda: len(self._with_room_for(share)) >= count)
            names = self._with_room_for(share)[:count]
            for name in names:
                self._free[name] -= share
        return dict.fromkeys(names, share)

    def give_back(self, shares: Shares) -> None:
        """Takes back what `borrow` returned."""
        with self._given_back:
            for name, share in shares.items():
                self._free[name] += share
            self._given_back.notify_all()

    def _with_room_for(self, share: float) -> list[str]:
        return [name for name, free in self._free.items() if free + _ROUNDING >= share]
