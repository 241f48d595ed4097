"""Times a training step with `general-2` against the framework's own AdamW. Each case has a process."""

import argparse
import itertools
import multiprocessing
import os
import statistics
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from experiments.benchmarks import step_models, timing

FRAMEWORKS = ["torch", "optax", "keras-tensorflow", "keras-jax", "keras-torch"]
ROUNDS = 9
SECONDS_PER_ROUND = 0.25


def measure(framework: str, model: str, rounds: int = ROUNDS) -> list[str]:
    """Measures a row of the table. The time to the first step includes making the optimizer."""
    family, _, backend = framework.partition("-")
    if backend:
        os.environ["KERAS_BACKEND"] = backend
    trainer = getattr(step_models, f"{family}_trainer")
    for is_learned in (False, True):  # so that neither pays for loading the framework
        trainer("warm-up", is_learned)()
    steps = {"AdamW": trainer(model, is_learned=False), "learned": trainer(model, is_learned=True)}
    first = timing.take_turns({name: partial(timing.seconds, step) for name, step in steps.items()}, rounds=1)
    count = max(1, round(SECONDS_PER_ROUND / min(map(timing.seconds, [*steps.values()] * 2))))
    times = timing.take_turns({name: partial(timing.seconds, step, count) for name, step in steps.items()}, rounds)
    return [
        framework,
        model,
        f"{1000 * statistics.median(times['AdamW']):.3g}",
        f"{timing.median_ratio(times, 'learned', 'AdamW'):.2f}x",
        f"{first['AdamW'][0]:.2g}",
        f"{timing.median_ratio(first, 'learned', 'AdamW'):.2f}x",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frameworks", nargs="+", choices=FRAMEWORKS, default=FRAMEWORKS)
    parser.add_argument("--models", nargs="+", choices=step_models.MODELS, default=step_models.MODELS)
    options = parser.parse_args()
    cases = itertools.product(options.frameworks, options.models)
    cases_run = [case for case in cases if case[0] != "optax" or case[1] == step_models.MANY]  # Optax has no layers.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as process:
        rows = [process.submit(measure, *case).result() for case in cases_run]
    header = [
        "framework",
        "model",
        "AdamW's ms per step",
        "`general-2`'s",
        "AdamW's s to the first step",
        "`general-2`'s",
    ]
    timing.print_table(header, rows)


if __name__ == "__main__":
    main()
