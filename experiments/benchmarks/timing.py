"""The one timing loop of the benchmarks. Rivals take turns, so that a change in the machine's load hits them alike."""

import multiprocessing
import resource
import statistics
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any

Work = Callable[[], object]
Times = dict[str, list[float]]  # each rival's seconds in each round

_SETTLING_SECONDS = 0.1  # The last process's threads may still be spinning.
_KIB_PER_GIB = 2**20

_held: list[Any] = []  # in a rival's own process


def seconds(work: Work, repeats: int = 1) -> float:
    """Times some work, as the mean of `repeats` calls."""
    started = time.perf_counter()
    for _ in range(repeats):
        work()
    return (time.perf_counter() - started) / repeats


def take_turns(timers: Mapping[str, Callable[[], float]], rounds: int) -> Times:
    """Calls each rival's timer once in each round."""
    by_round = [{name: timer() for name, timer in timers.items()} for _ in range(rounds)]
    return {name: [times[name] for times in by_round] for name in timers}


def median_ratio(times: Times, name: str, reference: str) -> float:
    """Gives the median over the rounds of one rival's time divided by another's."""
    return statistics.median(mine / theirs for mine, theirs in zip(times[name], times[reference], strict=True))


def peak_gib() -> float:
    """Gives the most memory that this process has taken."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / _KIB_PER_GIB


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Prints a Markdown table."""
    for cells in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(map(str, cells))} |", flush=True)


class Separate:
    """A rival in a process of its own, where no other's threads or memory count against it."""

    def __init__(self, process: ProcessPoolExecutor) -> None:
        self._process = process

    def start(self, make: Callable[[], object], method: str) -> tuple[Any, float]:
        """Makes the rival and calls a method. Returns its result, and the seconds that both took."""
        return self._process.submit(_start, make, method).result()

    def seconds(self, method: str) -> float:
        """Times a method of the rival."""
        return self._process.submit(_time_method, method).result()

    def peak_gib(self) -> float:
        """Gives the most memory that its process has taken."""
        return self._process.submit(peak_gib).result()


@contextmanager
def separate_processes(names: Sequence[str]) -> Iterator[dict[str, Separate]]:
    """Starts a process for each rival."""
    spawn = multiprocessing.get_context("spawn")
    with ExitStack() as stack:
        yield {name: Separate(stack.enter_context(ProcessPoolExecutor(1, spawn))) for name in names}


def _start(make: Callable[[], object], method: str) -> tuple[Any, float]:
    results = []

    def start() -> None:
        _held.append(make())
        results.append(getattr(_held[0], method)())

    taken = seconds(start)
    return results[0], taken


def _time_method(method: str) -> float:
    time.sleep(_SETTLING_SECONDS)
    return seconds(getattr(_held[0], method))
