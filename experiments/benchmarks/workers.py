"""Times one training on a family with one single-core worker and with two, taking turns update by update."""

import argparse
import os
import pickle
import statistics
import time
from contextlib import ExitStack
from typing import NamedTuple

import numpy as np
import psutil
from l2l.training.orders import Order, Request

import problems
from l2l.specs.settings import train_settings
from l2l.training.placement import Job, Placement
from l2l.training.trainer import Trainer

STEPS = 100
SETTINGS = {"net": "TensorMLP", "estimator": "nres", "particles": 16, "num_steps": STEPS, "unroll_length": STEPS}
NARROWEST = 24
WIDEST = 48
MIB = 2**20


class Timing(NamedTuple):
    seconds: float
    driver_seconds: float  # on a core


def perceptron(width: int) -> object:
    random = np.random.default_rng(0)
    data = random.normal(size=(2000, 49)), random.integers(10, size=2000)
    return problems.classification(data, layers=(width, width), batch_size=32)


def new_trainer(members: int, episodes: int, workers: int) -> Trainer:
    widths = np.linspace(NARROWEST, WIDEST, members).round().astype(int).tolist()
    family = [{"name": perceptron, "options": {"width": width}} for width in widths]
    more = {"problem": {"family": family}, "episodes_per_update": episodes, "workers": workers}
    return Trainer(train_settings({"recipe": "original"} | SETTINGS | more))


def time_update(trainer: Trainer) -> Timing:
    started = Timing(time.perf_counter(), time.process_time())
    trainer.run_epoch()
    return Timing(time.perf_counter() - started.seconds, time.process_time() - started.driver_seconds)


def print_traffic(trainer: Trainer) -> None:
    orders = [Order(member=0, key=0, horizon=STEPS, length=STEPS, lane=0)]
    weights = trainer.episodes.weight_arrays()
    sent = len(pickle.dumps(Request(weights, orders)))
    returned = len(pickle.dumps(trainer.episodes.run(orders, weights)))
    print(f"For {sum(map(np.size, weights))} weights and one episode: {sent:,} bytes out, and {returned:,} back.")


def print_placement(workers: int, episodes: int = 4, members: int = 1000) -> None:
    placement: Placement[int] = Placement()
    for member in range(members):
        placement.record(member % workers, Job(member, STEPS), seconds=10)
    jobs = [Job(int(member), STEPS) for member in np.random.default_rng(0).choice(members, episodes * workers)]
    started = time.perf_counter()
    placement.assign(jobs, range(workers))
    print(f"Placing {len(jobs):,} episodes on {workers} workers: {(time.perf_counter() - started) * 1000:.0f} ms.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--members", type=int, default=8)
    parser.add_argument("--episodes", type=int, default=8, help="in each update")
    parser.add_argument("--updates", type=int, default=40, help="that are timed, after as many again")
    options = parser.parse_args()
    os.environ["L2L_NUM_THREADS"] = "1"

    with ExitStack() as stack:
        one, two = (new_trainer(options.members, options.episodes, workers) for workers in (1, 2))
        for trainer in (one, two):
            stack.enter_context(trainer.episodes.in_workers())
        rounds = [(time_update(one), time_update(two)) for _ in range(2 * options.updates)]
        for ours, theirs in zip(one.episodes.weight_arrays(), two.episodes.weight_arrays(), strict=True):
            np.testing.assert_array_equal(ours, theirs)
        print_traffic(one)
        sizes = [child.memory_info().rss // MIB for child in psutil.Process().children()]
        print(f"The workers take {sorted(sizes)[-3:]} MiB.")

    print("| workers | s for the first update | s for all | s per timed update | the driver's ms of that |")
    print("|---|---|---|---|---|")
    means = []
    for workers, timings in enumerate(zip(*rounds, strict=True), start=1):
        seconds, driver_seconds = map(statistics.mean, zip(*timings[options.updates :], strict=True))
        total = sum(timing.seconds for timing in timings)
        print(f"| {workers} | {timings[0].seconds:.0f} | {total:.0f} | {seconds:.3f} | {driver_seconds * 1000:.1f} |")
        means.append(seconds)
    print(f"Two workers are {means[0] / means[1]:.2f} times as fast.")
    for workers in (16, 64, 256):
        print_placement(workers)


if __name__ == "__main__":
    main()
