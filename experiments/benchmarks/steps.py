"""Times a training step with `general` against the framework's own AdamW, taking turns. Each model has a process."""

import argparse
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable

import step_models

FRAMEWORKS = ["torch", "optax", "keras-tensorflow", "keras-jax", "keras-torch"]
ROUNDS = 9
SECONDS_PER_ROUND = 0.25


def timed(step: Callable[[], object], count: int = 1) -> float:
    started = time.perf_counter()
    for _ in range(count):
        step()
    return (time.perf_counter() - started) / count


def measure(framework: str, model: str) -> str:
    """A row of the table. The time to the first step includes making the optimizer."""
    family, _, backend = framework.partition("-")
    os.environ["KERAS_BACKEND"] = backend
    trainer = getattr(step_models, f"{family}_trainer")
    for is_learned in (False, True):  # so that neither pays for loading the framework
        trainer("warm-up", is_learned)()
    adamw = trainer(model, is_learned=False)
    general = trainer(model, is_learned=True)
    first_times = [timed(adamw), timed(general)]
    count = max(1, round(SECONDS_PER_ROUND / min(timed(adamw), timed(adamw), timed(general), timed(general))))
    rounds = [(timed(adamw, count), timed(general, count)) for _ in range(ROUNDS)]
    milliseconds = 1000 * statistics.median(own for own, _ in rounds)
    ratio = statistics.median(learned / own for own, learned in rounds)
    first_ratio = first_times[1] / first_times[0]
    return f"| {framework} | {model} | {milliseconds:.3g} | {ratio:.2f}x | {first_times[0]:.2g} | {first_ratio:.2f}x |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frameworks", nargs="+", choices=FRAMEWORKS, default=FRAMEWORKS)
    parser.add_argument("--models", nargs="+", choices=step_models.MODELS, default=step_models.MODELS)
    parser.add_argument("--here", action="store_true", help="Measure the first of each in this process.")
    arguments = parser.parse_args()
    if arguments.here:
        print(measure(arguments.frameworks[0], arguments.models[0]))
        return
    print("| framework | model | AdamW's ms per step | `general`'s step | AdamW's s to the first step | `general`'s |")
    print("|---|---|---|---|---|---|", flush=True)
    for framework in arguments.frameworks:
        for model in arguments.models:
            if framework != "optax" or model == step_models.MANY:  # It has no layers of its own.
                command = [sys.executable, __file__, "--here", "--frameworks", framework, "--models", model]
                subprocess.run(command, check=True)


if __name__ == "__main__":
    main()
