"""A family that workers can import, and a way to hold them in the middle of a training."""

import os
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import tensorflow as tf

import problems


def epochs_done():
    history = Path("run/history.jsonl")
    return history.read_text().count("\n") if history.exists() else 0


def hold_after(epochs):
    Path("next").write_text(str(epochs))
    Path("next").replace("hold")


def pids(kind):
    """Of the processes that have `called`, or that are `held`."""
    return [int(path.name.partition("-")[2]) for path in Path().glob(f"{kind}-*")]


def _check_in():
    Path(f"called-{os.getpid()}").touch()
    with suppress(FileNotFoundError):
        while epochs_done() >= int(Path("hold").read_text()):
            Path(f"held-{os.getpid()}").touch()
            time.sleep(0.01)
    return np.float32(0)


def family():
    """The first member is compiled. The others can't be, since they check in."""
    quadratic = problems.quadratic(2, 3)

    def checking_in(factor):
        return lambda: factor * quadratic() + tf.reshape(tf.numpy_function(_check_in, [], tf.float32), [])

    return [quadratic, *map(checking_in, np.random.uniform(1, 2, size=2).tolist())]
