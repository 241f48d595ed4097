"""Times each learned net's meta-training on MNIST, with the fused kernel and without, taking turns."""

import statistics
import time
from typing import Any

import l2l
import problems

NETS = {"RNNprop": {"scale": 0.01}, "FeatureMLP": {}}


def seconds(training: Any) -> float:
    started = time.perf_counter()
    training.reset()
    for _ in range(5):
        training.step()
    assert not training.diverged
    return time.perf_counter() - started


def main() -> None:
    print("| net | second derivatives | s per episode | plain TensorFlow's time |\n|---|---|---|---|")
    for net, options in NETS.items():
        for second in (False, True):
            pair = [
                l2l.MetaOptimizer(cw={"net": net, "net_options": options}).meta_minimize(
                    problems.mnist(), 20, 1e-4, second_derivatives=second, seed=0, backend=backend
                )
                for backend in ("fused", "tensorflow")
            ]
            rounds = [list(map(seconds, pair)) for _ in range(6)][1:]
            fused, plain = map(statistics.median, zip(*rounds, strict=True))
            print(f"| {net} | {'yes' if second else 'no'} | {fused:.2f} | {plain / fused:.1f}x |", flush=True)


if __name__ == "__main__":
    main()
