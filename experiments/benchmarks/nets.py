"""Times each learned net's meta-training on MNIST, with the fused kernel and without, taking turns."""

import statistics
import time

import l2l
import problems
from l2l.meta.bound import TrainingOptimizer

NETS = {"RNNprop": {"scale": 0.01}, "FeatureMLP": {}}
UNROLL = 20
UNROLLS = 5
ROUNDS = 5


def new_training(net: str, second_derivatives: bool, backend: str) -> TrainingOptimizer:
    optimizer = l2l.MetaOptimizer(cw={"net": net, "net_options": NETS[net]})
    return optimizer.meta_minimize(
        problems.mnist(), UNROLL, learning_rate=1e-4, second_derivatives=second_derivatives, seed=0, backend=backend
    )


def episode_seconds(training: TrainingOptimizer) -> float:
    started = time.perf_counter()
    training.reset()
    for _ in range(UNROLLS):
        training.step()
    assert not training.diverged
    return time.perf_counter() - started


def main() -> None:
    print("| net | second derivatives | s per episode | plain TensorFlow's time |")
    print("|---|---|---|---|")
    for net in NETS:
        for second_derivatives in (False, True):
            pair = [new_training(net, second_derivatives, backend) for backend in ("fused", "tensorflow")]
            _warm_up, *rounds = [list(map(episode_seconds, pair)) for _ in range(1 + ROUNDS)]
            fused, plain = map(statistics.median, zip(*rounds, strict=True))
            answer = "yes" if second_derivatives else "no"
            print(f"| {net} | {answer} | {fused:.2f} | {plain / fused:.1f}x |", flush=True)


if __name__ == "__main__":
    main()
