"""Trials for the tests. Each notes its steps in the file `steps`, so that a test can tell what really ran."""

import os
import signal
import time
from pathlib import Path


def note(words):
    with Path("steps").open("a") as file:
        file.write(f"{words} {os.getpid()}\n")


def steps():
    return [line.split() for line in Path("steps").read_text().splitlines()] if Path("steps").exists() else []


def count(config, trial):
    for step in range(trial.state or 0, config.get("steps", 3)):
        note(f"{config['x']} {step}")
        while step == config.get("wait_at") and Path("wait").exists():
            time.sleep(0.01)
        time.sleep(config.get("pause", 0))
        print("at step", step)
        (trial.folder / "own.txt").write_text(str(step))
        trial.state = step + 1
        yield {"loss": config["x"] + 1 / (step + 1), "padding": "." * config.get("padding", 0)}


def holding_the_gil(config):
    note("holding")
    return sum(range(10**15))


def troubled(config):
    note(fate := config["fate"])
    is_first = sum(step[0] == fate for step in steps()) == 1
    if fate == "raises" or (fate == "raises-once" and is_first):
        raise RuntimeError("out of cheese")
    if fate == "dies" or (fate == "dies-once" and is_first):
        os.kill(os.getpid(), signal.SIGKILL)
    return {"loss": float("nan") if fate == "diverges" else 1.0} if fate != "silent" else {}
