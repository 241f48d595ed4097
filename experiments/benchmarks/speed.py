"""Times meta-training in l2l and in its peers, each in its own process, taking turns episode by episode.

It needs MNIST. JAX and PyTorch take part if they are installed.
"""

import argparse
import importlib.util
import multiprocessing
import os
import resource
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from typing import Any

import numpy as np
from implementations import IMPLEMENTATIONS
from workloads import Workload

WORKLOADS = {
    "quadratic": Workload("quadratic", False),
    "mnist": Workload("mnist", False),
    "mnist-second": Workload("mnist", True),
}
_own: dict[str, Any] = {}


def first_step(name: str, work: Workload) -> tuple[list[np.ndarray], float]:
    started = time.perf_counter()
    _own["implementation"] = IMPLEMENTATIONS[name][1](work)
    return _own["implementation"].gradients(), time.perf_counter() - started


def episode() -> tuple[float, float]:
    """Its seconds, and the process's peak memory in GiB."""
    time.sleep(0.1)  # The last one's threads may still be spinning.
    started = time.perf_counter()
    _own["implementation"].episode()
    return time.perf_counter() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def multiply_peak() -> float:
    matrix, times = np.ones((2048, 2048), "f"), []
    for _ in range(12):
        started = time.perf_counter()
        matrix @ matrix
        times.append(time.perf_counter() - started)
    return 2 * 2048**3 / min(times)


def compare(work: Workload, episodes: int, peak: float) -> None:
    names = [name for name, (package, _) in IMPLEMENTATIONS.items() if importlib.util.find_spec(package)]
    with ExitStack() as stack:
        pools = {
            name: stack.enter_context(ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))) for name in names
        }
        firsts = {name: pool.submit(first_step, name, work).result() for name, pool in pools.items()}
        for name, (gradients, _) in firsts.items():
            for found, expected in zip(gradients, firsts["l2l"][0], strict=True):
                np.testing.assert_allclose(found, expected, rtol=0, atol=1e-3 * np.abs(expected).max(), err_msg=name)
        rounds = [{name: pool.submit(episode).result() for name, pool in pools.items()} for _ in range(episodes + 1)][
            1:
        ]
    medians = {name: statistics.median(own[name][0] for own in rounds) for name in names}
    print("| | s per episode | × l2l's time | s to the first step | peak GiB | share of peak rate |")
    print("|---" * 6 + "|")
    for name, median in medians.items():
        cells = f"{median:.3f} | {median / medians['l2l']:.1f} | {firsts[name][1]:.1f} | {rounds[-1][name][1]:.2f}"
        print(f"| {name} | {cells} | {work.flops() / median / peak:.0%} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--episodes", type=int, default=7)
    options = parser.parse_args()
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
    print(f"Matrix multiplies peak at {(peak := multiply_peak()) / 1e9:.0f} GFLOPS.")
    for name in options.workloads:
        print(f"\n{name}\n")
        compare(WORKLOADS[name], options.episodes, peak)


if __name__ == "__main__":
    main()
