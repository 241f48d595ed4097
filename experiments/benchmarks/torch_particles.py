"""Times a particle's step on a PyTorch problem against a plain training step with TorchOptimizer, on one core."""

import argparse
import itertools
import os
import statistics
from collections.abc import Callable
from functools import partial

import torch
from torch import nn

import l2l
import problems
from experiments.benchmarks import timing

STEPS = 30
BATCH = 32
EXAMPLES = 2000
CLASSES = 10
PLAIN = "a plain loop"


def mlp(*sizes: int) -> nn.Module:
    layers = [layer for pair in itertools.pairwise(sizes) for layer in (nn.Linear(*pair), nn.ReLU())]
    return nn.Sequential(*layers[:-1])


def convolutional() -> nn.Module:
    blocks = [nn.Sequential(nn.Conv2d(*pair, 3), nn.BatchNorm2d(pair[1]), nn.ReLU()) for pair in ((1, 8), (8, 16))]
    return nn.Sequential(nn.Unflatten(1, (1, 8, 8)), *blocks, nn.Flatten(), nn.Linear(256, CLASSES))


MODELS: dict[str, tuple[Callable[[], nn.Module], int]] = {  # with the number of inputs
    "64-32-10": (partial(mlp, 64, 32, CLASSES), 64),
    "49-32-32-10": (partial(mlp, 49, 32, 32, CLASSES), 49),
    "16-96-96-10": (partial(mlp, 16, 96, 96, CLASSES), 16),
    "784-32-10": (partial(mlp, 784, 32, CLASSES), 784),
    "784-96-10": (partial(mlp, 784, 96, CLASSES), 784),
    "convolutional": (convolutional, 64),
}


def plain_episode(build: Callable[[], nn.Module], inputs: torch.Tensor, labels: torch.Tensor) -> Callable[[], None]:
    """Makes a function that takes an episode's steps as a user would. Making the optimizer isn't part of it."""
    model = build()
    optimizer = l2l.TorchOptimizer(model)

    def episode() -> None:
        for _ in range(STEPS):
            rows = torch.randint(EXAMPLES, [BATCH])
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(inputs[rows]), labels[rows]).backward()
            optimizer.step()

    return episode


def measure(name: str, particles: int, rounds: int) -> list[str]:
    """Measures a row of the table. The particles' time includes starting their episode and the meta-update."""
    build, width = MODELS[name]
    data = torch.randn(EXAMPLES, width), torch.randint(CLASSES, [EXAMPLES])
    problem = problems.from_torch(build, data, nn.CrossEntropyLoss(), batch_size=BATCH)
    training = l2l.pretrained("general-3").meta_minimize(problem, STEPS, 0.0, estimator="nres", particles=particles)

    def particles_episode() -> None:
        training.reset()
        training.step()

    timers: dict[str, Callable[[], float]] = {
        PLAIN: partial(timing.seconds, plain_episode(build, *data), 2),
        "particle": lambda: timing.seconds(particles_episode) / particles,
    }
    timing.take_turns(timers, rounds=1)  # to compile the kernel
    times = timing.take_turns(timers, rounds)
    microseconds = 1e6 * statistics.median(times[PLAIN]) / STEPS
    path = str(training.path).partition(",")[0]
    return [name, path, f"{microseconds:.0f}", f"{timing.median_ratio(times, 'particle', PLAIN):.2f}x"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--particles", type=int, default=8)
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    os.environ["L2L_NUM_THREADS"] = "1"
    torch.set_num_threads(1)
    rows = [measure(name, options.particles, options.rounds) for name in options.models]
    timing.print_table(["model", "particles run", "µs per plain step", "a particle's step"], rows)


if __name__ == "__main__":
    main()
