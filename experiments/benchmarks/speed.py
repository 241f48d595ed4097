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
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from implementations import PEERS, Implementation, L2l, Maker
from peer_nets import LSTM, FeatureMLP
from workloads import Workload

WORKLOADS = {
    "quadratic": Workload("quadratic", LSTM(takes_logs=False), second_derivatives=False),
    "mnist": Workload("mnist", LSTM(takes_logs=True), second_derivatives=False),
    "mnist-second": Workload("mnist", LSTM(takes_logs=True), second_derivatives=True),
    "recommended": Workload("mnist", FeatureMLP(), second_derivatives=True, objective="log"),
}
TOLERANCE = 1e-3  # of each array's largest value
SETTLING_SECONDS = 0.1  # The last implementation's threads may still be spinning.
KIB_PER_GIB = 2**20
ONLY_AVX2 = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "XLA_FLAGS": "--xla_cpu_max_isa=AVX2",
}

_this_process: list[Implementation] = []


class FirstStep(NamedTuple):
    gradients: list[np.ndarray]
    seconds: float


class Timing(NamedTuple):
    seconds: float
    peak_gib: float


def take_first_step(make: Maker, work: Workload) -> FirstStep:
    started = time.perf_counter()
    _this_process.append(make(work))
    gradients = _this_process[0].gradients()
    return FirstStep(gradients, time.perf_counter() - started)


def time_episode() -> Timing:
    time.sleep(SETTLING_SECONDS)
    started = time.perf_counter()
    _this_process[0].episode()
    return Timing(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / KIB_PER_GIB)


def peak_flops(side: int = 2048, tries: int = 12) -> float:
    """NumPy's best rate of matrix multiplies."""
    matrix = np.ones((side, side), "f")
    times = []
    for _ in range(tries):
        started = time.perf_counter()
        matrix @ matrix
        times.append(time.perf_counter() - started)
    return 2 * side**3 / min(times)


def check_gradients(firsts: dict[str, FirstStep]) -> None:
    for name, first in firsts.items():
        for found, expected in zip(first.gradients, firsts["l2l"].gradients, strict=True):
            np.testing.assert_allclose(found, expected, rtol=0, atol=TOLERANCE * np.abs(expected).max(), err_msg=name)


def compare(makers: dict[str, Maker], work: Workload, episodes: int, peak: float) -> None:
    spawn = multiprocessing.get_context("spawn")
    with ExitStack() as stack:
        pools = {name: stack.enter_context(ProcessPoolExecutor(1, spawn)) for name in makers}
        firsts = {name: pools[name].submit(take_first_step, make, work).result() for name, make in makers.items()}
        check_gradients(firsts)
        rounds = []
        for _ in range(1 + episodes):
            rounds.append({name: pool.submit(time_episode).result() for name, pool in pools.items()})
    after_warm_up = rounds[1:]
    medians = {name: statistics.median(timings[name].seconds for timings in after_warm_up) for name in makers}

    print("| | s per episode | × l2l's time | s to the first step | peak GiB | share of peak rate |")
    print("|---|---|---|---|---|---|")
    for name, median in medians.items():
        cells = [
            name,
            f"{median:.3f}",
            f"{median / medians['l2l']:.2f}",
            f"{firsts[name].seconds:.1f}",
            f"{rounds[-1][name].peak_gib:.2f}",
            f"{work.flops() / median / peak:.0%}",
        ]
        print(f"| {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--episodes", type=int, default=7)
    parser.add_argument("--against", type=Path, help="another checkout of l2l, to time in place of the peers")
    parser.add_argument("--avx2", action="store_true", help="keep every implementation from using AVX-512")
    options = parser.parse_args()
    os.environ.update(ONLY_AVX2 if options.avx2 else {})
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"

    makers: dict[str, Maker] = {"l2l": L2l}
    if options.against:
        makers["the other l2l"] = partial(L2l, checkout=options.against.resolve())
    else:
        makers |= {name: make for name, (package, make) in PEERS.items() if importlib.util.find_spec(package)}
    peak = peak_flops()
    print(f"Matrix multiplies peak at {peak / 1e9:.0f} GFLOPS.")
    for name in options.workloads:
        print(f"\n{name}\n")
        compare(makers, WORKLOADS[name], options.episodes, peak)


if __name__ == "__main__":
    main()
