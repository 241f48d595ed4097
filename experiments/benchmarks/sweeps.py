"""Measures what a sweep itself costs, and what a second worker gains."""

import itertools
import os
import tempfile
import time
import tracemalloc

from l2l import sweep


def seconds(spec: dict[str, object], workers: int = 1) -> float:
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        results = sweep.run(spec, local_dir=folder, workers=workers)
        assert all(result.state == "done" for result in results)
        return time.perf_counter() - started


def laziness() -> None:
    started = time.perf_counter()
    variants = sweep.generate_variants({name: sweep.grid_search(range(100)) for name in "abc"})
    next(variants)
    print(f"The first of a million variants takes {(time.perf_counter() - started) * 1e3:.2f} ms.")
    tracemalloc.start()
    for count in (1_000, 30_000):
        for _ in itertools.islice(variants, count):
            pass
        print(f"After {count:,} more, the peak is {tracemalloc.get_traced_memory()[1] / 1024:.0f} KiB.")
    tracemalloc.stop()


def overhead() -> None:
    for count in (1_000, 10_000):
        spec = {"run": lambda config: {"n": config["n"]}, "config": {"n": sweep.grid_search(range(count))}}
        print(f"{count:,} empty trials take {seconds(spec) / count * 1e3:.1f} ms each.")


def parallelism() -> None:
    scales = sweep.grid_search([0.01 * n for n in range(1, 9)])
    config = {"problem": "quadratic", "num_epochs": 40, "evaluation_epochs": 2, "net_options": {"scale": scales}}
    spec = {"run": "train", "config": config | {"recipe": "original"}}
    os.environ["L2L_NUM_THREADS"] = "1"
    two = seconds(spec, workers=2)
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    one = seconds(spec)
    print(f"Eight small trainings take {one:.0f} s on one single-core worker and {two:.0f} s on two: {one / two:.2f}x.")


if __name__ == "__main__":
    laziness()
    overhead()
    parallelism()
