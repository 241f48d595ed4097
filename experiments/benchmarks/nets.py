"""Times each learned net's meta-training on MNIST, with the fused kernel and without, taking turns."""

import argparse
import statistics
from collections.abc import Callable
from functools import partial

import l2l
import problems
from experiments.benchmarks import timing

NETS = {"RNNprop": {"scale": 0.01}, "FeatureMLP": {}}
UNROLL = 20
UNROLLS = 5  # in an episode


def episode_timer(problem: str, net: str, second_derivatives: bool, backend: str) -> Callable[[], float]:
    """Makes a function that times one episode of meta-training."""
    optimizer = l2l.MetaOptimizer(cw={"net": net, "net_options": NETS[net]})
    training = optimizer.meta_minimize(
        getattr(problems, problem)(), UNROLL, 1e-4, second_derivatives=second_derivatives, seed=0, backend=backend
    )

    def episode() -> None:
        training.reset()
        for _ in range(UNROLLS):
            training.step()
        assert not training.diverged

    episode()  # It compiles.
    return partial(timing.seconds, episode)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problem", default="mnist")
    parser.add_argument("--nets", nargs="+", choices=NETS, default=list(NETS))
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    rows = []
    for net in options.nets:
        for second_derivatives in (False, True):
            timer = partial(episode_timer, options.problem, net, second_derivatives)
            times = timing.take_turns({backend: timer(backend) for backend in ("fused", "tensorflow")}, options.rounds)
            ratio = timing.median_ratio(times, "tensorflow", "fused")
            answer = "yes" if second_derivatives else "no"
            rows.append([net, answer, f"{statistics.median(times['fused']):.2f}", f"{ratio:.1f}x"])
    timing.print_table(["net", "second derivatives", "s per episode", "plain TensorFlow's time"], rows)


if __name__ == "__main__":
    main()
