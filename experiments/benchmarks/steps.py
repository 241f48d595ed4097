"""Times a training step with a learned optimizer against the framework's own AdamW. Each case has a process."""

import argparse
import itertools
import math
import multiprocessing
import os
import statistics
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from experiments.benchmarks import step_models, timing
from experiments.benchmarks.step_models import Choice

FRAMEWORKS = ["torch", "optax", "keras-tensorflow", "keras-jax", "keras-torch"]
OPTIMIZER = "general-3"
ROUNDS = 9
SECONDS_PER_ROUND = 0.25
REVIEW_PERIOD = 7  # A round has whole periods, since every seventh step costs more.
HEADER = ["framework", "model", "AdamW's ms per step", "ours", "with feedback", "AdamW's s to the first step", "ours"]


def measure(framework: str, model: str, optimizer: str = OPTIMIZER, rounds: int = ROUNDS) -> list[str]:
    """Measures a row of the table. The time to the first step includes making the optimizer."""
    family, _, backend = framework.partition("-")
    if family != "torch":
        os.environ["KERAS_BACKEND"] = backend or "jax"
    trainer = getattr(step_models, f"{family}_trainer")
    choices = {"AdamW": Choice(), "learned": Choice(optimizer), "feedback": Choice(optimizer, has_feedback=True)}
    for name in ("AdamW", "learned"):  # so that neither pays for loading the framework
        trainer("warm-up", choices[name])()
    steps = {name: trainer(model, choice) for name, choice in choices.items()}
    first = timing.take_turns({name: partial(timing.seconds, step) for name, step in steps.items()}, rounds=1)
    period = min(timing.seconds(step, REVIEW_PERIOD) for step in steps.values()) * REVIEW_PERIOD
    count = REVIEW_PERIOD * math.ceil(SECONDS_PER_ROUND / period)
    times = timing.take_turns({name: partial(timing.seconds, step, count) for name, step in steps.items()}, rounds)
    return [
        framework,
        model,
        f"{1000 * statistics.median(times['AdamW']):.3g}",
        f"{timing.median_ratio(times, 'learned', 'AdamW'):.2f}x",
        f"{timing.median_ratio(times, 'feedback', 'AdamW'):.2f}x",
        f"{first['AdamW'][0]:.2g}",
        f"{timing.median_ratio(first, 'learned', 'AdamW'):.2f}x",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frameworks", nargs="+", choices=FRAMEWORKS, default=FRAMEWORKS)
    parser.add_argument("--models", nargs="+", choices=step_models.MODELS, default=step_models.MODELS)
    parser.add_argument("--optimizer", default=OPTIMIZER, help="a pretrained name or a folder of nets")
    options = parser.parse_args()
    cases = itertools.product(options.frameworks, options.models)
    cases_run = [case for case in cases if case[0] == "torch" or case[1] != step_models.TABLE]  # Others are dense.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as process:
        rows = [process.submit(measure, *case, options.optimizer).result() for case in cases_run]
    timing.print_table(HEADER, rows)


if __name__ == "__main__":
    main()
