"""How many steps `general-2` takes in the time of AdamW's run. It is measured once, and wants a quiet machine."""

import json
import statistics
import time
from pathlib import Path

from experiments.held_out.runs import TASKS, Plan, Training

FILE = Path(__file__).parent / "curves/pace.json"
ROUNDS = 9
STEPS_IN_A_ROUND = 10
ANY_RATE = 1e-4


def stored_ratios() -> dict[str, float]:
    """By task, the time of a whole training step with `general-2`, as a multiple of one with AdamW."""
    return json.loads(FILE.read_text()) if FILE.exists() else {}


def steps_in_equal_time(task: str) -> int:
    return round(TASKS[task].steps / stored_ratios()[task])


def measure(task: str) -> None:
    """Stores a task's ratio of step times, as the median over rounds in which the optimizers take turns."""
    if task in stored_ratios():
        return
    steps = TASKS[task].steps
    ours = Training(Plan(task, "general-2", steps))
    adamw = Training(Plan(task, "AdamW", steps, rate=ANY_RATE))
    ratio = statistics.median(_seconds(ours) / _seconds(adamw) for _ in range(ROUNDS))
    FILE.write_text(json.dumps(stored_ratios() | {task: round(ratio, 2)}, indent=2) + "\n")


def _seconds(training: Training) -> float:
    started = time.perf_counter()
    for _ in range(STEPS_IN_A_ROUND):
        training.step()
    return time.perf_counter() - started
