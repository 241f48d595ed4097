"""Times meta-training in l2l and in its peers, each in its own process, taking turns episode by episode.

It needs MNIST. JAX and PyTorch take part if they are installed.
"""

import argparse
import importlib.util
import os
import statistics
from functools import partial

import numpy as np

from experiments.benchmarks import timing
from experiments.benchmarks.implementations import PEERS, L2l, Maker
from experiments.benchmarks.peer_nets import LSTM, FeatureMLP
from experiments.benchmarks.workloads import Workload

WORKLOADS = {
    "quadratic": Workload("quadratic", LSTM(takes_logs=False), second_derivatives=False),
    "mnist": Workload("mnist", LSTM(takes_logs=True), second_derivatives=False),
    "mnist-second": Workload("mnist", LSTM(takes_logs=True), second_derivatives=True),
    "recommended": Workload("mnist", FeatureMLP(), second_derivatives=True, objective="log"),
}
TOLERANCE = 1e-3  # of each array's largest value
ONLY_AVX2 = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "XLA_FLAGS": "--xla_cpu_max_isa=AVX2",
}


def peak_flops(side: int = 2048, tries: int = 12) -> float:
    """Measures NumPy's best rate of matrix multiplies."""
    matrix = np.ones((side, side), "f")
    return 2 * side**3 / min(timing.seconds(lambda: matrix @ matrix) for _ in range(tries))


def compare(makers: dict[str, Maker], work: Workload, episodes: int, peak: float) -> None:
    """Checks that all implementations give l2l's meta-gradient, and then times them."""
    with timing.separate_processes(list(makers)) as rivals:
        firsts = {name: rivals[name].start(partial(make, work), "gradients") for name, make in makers.items()}
        for name, (gradients, _) in firsts.items():
            for found, expected in zip(gradients, firsts["l2l"][0], strict=True):
                np.testing.assert_allclose(
                    found, expected, rtol=0, atol=TOLERANCE * np.abs(expected).max(), err_msg=name
                )
        timers = {name: partial(rival.seconds, "episode") for name, rival in rivals.items()}
        timing.take_turns(timers, rounds=1)  # to warm up
        times = timing.take_turns(timers, episodes)
        memory = {name: rival.peak_gib() for name, rival in rivals.items()}

    rows = []
    for name, (_, first_seconds) in firsts.items():
        median = statistics.median(times[name])
        ratio = timing.median_ratio(times, name, "l2l")
        share = work.flops() / median / peak
        rows.append(
            [name, f"{median:.3f}", f"{ratio:.2f}", f"{first_seconds:.1f}", f"{memory[name]:.2f}", f"{share:.0%}"]
        )
    timing.print_table(
        ["", "s per episode", "× l2l's time", "s to the first step", "peak GiB", "share of peak rate"], rows
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS))
    parser.add_argument("--episodes", type=int, default=7)
    parser.add_argument("--avx2", action="store_true", help="keep every implementation from using AVX-512")
    options = parser.parse_args()
    os.environ.update(ONLY_AVX2 if options.avx2 else {})
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"

    installed = {name: make for name, (package, make) in PEERS.items() if importlib.util.find_spec(package)}
    makers: dict[str, Maker] = {"l2l": L2l} | {name: installed[name] for name in options.peers if name in installed}
    peak = peak_flops()
    print(f"Matrix multiplies peak at {peak / 1e9:.0f} GFLOPS.")
    for name in options.workloads:
        print(f"\n{name}\n")
        compare(makers, WORKLOADS[name], options.episodes, peak)


if __name__ == "__main__":
    main()
