"""Measures what a sweep itself costs, and what a second worker gains."""

import itertools
import os
import tempfile
import tracemalloc

from experiments.benchmarks import timing
from l2l import sweep


def sweep_seconds(spec: dict[str, object], workers: int = 1) -> float:
    """Times a whole sweep in a new folder."""

    def run() -> None:
        results = sweep.run(spec, local_dir=folder, workers=workers)
        assert all(result.state == "done" for result in results)

    with tempfile.TemporaryDirectory() as folder:
        return timing.seconds(run)


def laziness(counts: tuple[int, ...] = (1_000, 30_000)) -> None:
    """Prints the time to the first of a million variants, and the memory that later ones take."""
    variants = sweep.generate_variants({name: sweep.grid_search(range(100)) for name in "abc"})
    print(f"The first of a million variants takes {timing.seconds(variants.__next__) * 1e3:.2f} ms.")
    tracemalloc.start()
    for count in counts:
        for _ in itertools.islice(variants, count):
            pass
        print(f"After {count:,} more, the peak is {tracemalloc.get_traced_memory()[1] / 1024:.0f} KiB.")
    tracemalloc.stop()


def overhead(counts: tuple[int, ...] = (1_000, 10_000)) -> None:
    """Prints what a trial that does nothing costs."""
    for count in counts:
        spec: dict[str, object] = {
            "run": lambda config: {"n": config["n"]},
            "config": {"n": sweep.grid_search(range(count))},
        }
        print(f"{count:,} empty trials take {sweep_seconds(spec) / count * 1e3:.1f} ms each.")


def parallelism() -> None:
    """Prints how much faster eight small trainings are on two workers than on one."""
    scales = sweep.grid_search([0.01 * n for n in range(1, 9)])
    config = {"problem": "quadratic", "num_epochs": 40, "evaluation_epochs": 2, "net_options": {"scale": scales}}
    spec: dict[str, object] = {"run": "train", "config": config | {"recipe": "original"}}
    os.environ["L2L_NUM_THREADS"] = "1"
    two = sweep_seconds(spec, workers=2)
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    one = sweep_seconds(spec)
    print(f"Eight small trainings take {one:.0f} s on one single-core worker and {two:.0f} s on two: {one / two:.2f}x.")


if __name__ == "__main__":
    laziness()
    overhead()
    parallelism()
