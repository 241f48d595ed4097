"""The search for a baseline's best settings."""

from collections.abc import Callable
from functools import cache

from l2l.baselines.base import Tuning
from l2l.outer.scores import Rank

Point = tuple[float, float]  # a rate's power of ten, and an option

_FIRST_EXPONENTS = (-3, -2.5, -2, -1.5, -1, -0.5, 0)
_LEAST_EXPONENT = -10
_GREATEST_EXPONENT = 6
_COARSE_GAP = 0.5
_FINE_GAP = 0.25
_FINEST_GAP = 0.125


def tune(rank_of: Callable[[Tuning], Rank], options: tuple[float, ...]) -> Tuning:
    """Finds the best rate and option.

    It tries rates by half decades until the best is inside the grid, and then every option at that rate. From the best
    so far it moves to a better neighbour until there is none, and last refines the rate to an eighth of a decade.
    """

    @cache
    def rank(point: Point) -> Rank:
        exponent, option = point
        return rank_of(Tuning(10.0**exponent, option))

    exponent = _best_in_widening_grid(lambda exponent: rank((exponent, options[0])))
    best = min([(exponent, option) for option in options], key=rank)
    while (nearby := min([best, *_neighbours(best, sorted(options))], key=rank)) != best:
        best = nearby
    exponent, option = best
    exponent, option = min([(exponent + offset, option) for offset in (0, -_FINEST_GAP, _FINEST_GAP)], key=rank)
    return Tuning(10.0**exponent, option)


def _best_in_widening_grid(rank: Callable[[float], Rank]) -> float:
    grid = list(_FIRST_EXPONENTS)
    while True:
        best = min(grid, key=rank)  # Of equals, as when all diverge, it is the lowest.
        if best in (_LEAST_EXPONENT, _GREATEST_EXPONENT) or grid[0] < best < grid[-1]:
            return best
        if best == grid[0]:
            grid.insert(0, best - _COARSE_GAP)
        else:
            grid.append(best + _COARSE_GAP)


def _neighbours(point: Point, sorted_options: list[float]) -> list[Point]:
    """Lists the points with the next rate, the next option, or both.

    Weights shrink by the rate times the decay, so good settings lie along a line on which one rises as the other falls.
    Both move only along that line.
    """
    exponent, option = point
    place = sorted_options.index(option)
    lower = sorted_options[max(place - 1, 0)]
    higher = sorted_options[min(place + 1, len(sorted_options) - 1)]
    points = [
        (exponent - _FINE_GAP, option),
        (exponent + _FINE_GAP, option),
        (exponent, lower),
        (exponent, higher),
        (exponent + _FINE_GAP, lower),
        (exponent - _FINE_GAP, higher),
    ]
    return [point for point in points if _LEAST_EXPONENT <= point[0] <= _GREATEST_EXPONENT]
