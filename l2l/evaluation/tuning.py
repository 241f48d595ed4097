"""The search for a baseline's best settings."""

from collections.abc import Callable
from functools import cache

from l2l.evaluation.baselines.base import Tuning
from l2l.outer.scores import Rank

# Rates are tuned by their powers of ten.
_FIRST_EXPONENTS = (-3, -2.5, -2, -1.5, -1, -0.5, 0)
_EXPONENT_LIMITS = (-10, 6)
_COARSE_GAP = 0.5
_FINE_GAP = 0.25
_FINEST_GAP = 0.125


def tune(rank_of: Callable[[Tuning], Rank], options: tuple[float, ...]) -> Tuning:
    """Finds the best settings. Rates go by half decades until the best is inside the grid, and then by finer steps."""
    rank = cache(lambda exponent, option: rank_of(Tuning(10.0**exponent, option)))

    def best_near(exponent: float, gap: float, options_to_try: tuple[float, ...]) -> tuple[float, float]:
        nearby = [(exponent + offset, option) for option in options_to_try for offset in (0, -gap, gap)]
        return min(nearby, key=lambda pair: rank(*pair))

    exponent = _best_in_widening_grid(lambda exponent: rank(exponent, options[0]))
    exponent, option = best_near(exponent, _FINE_GAP, options)
    exponent, option = best_near(exponent, _FINEST_GAP, (option,))
    return Tuning(10.0**exponent, option)


def _best_in_widening_grid(rank: Callable[[float], Rank]) -> float:
    grid = list(_FIRST_EXPONENTS)
    while True:
        best = min(grid, key=rank)  # Of equals, as when all diverge, it is the lowest.
        if best in _EXPONENT_LIMITS or grid[0] < best < grid[-1]:
            return best
        if best == grid[0]:
            grid.insert(0, best - _COARSE_GAP)
        else:
            grid.append(best + _COARSE_GAP)
