"""The benchmark's tables and plot, from each task's test losses by optimizer."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter

from problems.suites import HELD_OUT

Losses = dict[str, dict[str, float]]

OURS = "general-2"
IN_EQUAL_TIME = "general-2 in AdamW's time"
MARKERS = {"Muon": "s", "Schedule-Free": "^", "Prodigy": "v", OURS: "o"}
TICKS = (0.25, 0.5, 0.7, 1, 1.4, 2)


def print_losses(losses: Losses, time_ratios: dict[str, float]) -> None:
    optimizers = list(next(iter(losses.values())))
    _print_header(["task", "steps", *optimizers, "a step's time"])
    for task, on_task in losses.items():
        best = min(on_task.values())
        cells = [f"**{loss:.4g}**" if loss == best else f"{loss:.4g}" for loss in on_task.values()]
        _print_row([task, f"{HELD_OUT[task].steps:,}", *cells, f"{time_ratios[task]:.1f}x"])


def print_wins(losses: Losses) -> None:
    rivals = [name for name in next(iter(losses.values())) if name not in (OURS, IN_EQUAL_TIME)]
    pairs = {rival: (OURS, rival) for rival in rivals} | {"AdamW, in its time": (IN_EQUAL_TIME, "AdamW")}
    _print_header(["against", "tasks where `general-2` is level or lower", "median ratio", "worst ratio"])
    for label, (ours, rival) in pairs.items():
        ratios = np.array([on_task[ours] / on_task[rival] for on_task in losses.values()])
        _print_row([label, f"{sum(ratios <= 1)} of {len(ratios)}", f"{np.median(ratios):.2f}", f"{max(ratios):.2f}"])


def plot(losses: Losses, path: Path) -> None:
    """Losses that are off the scale are drawn at its edge."""
    tasks = sorted(losses, key=lambda task: losses[task][OURS] / losses[task]["AdamW"], reverse=True)
    figure = Figure(figsize=(7, 5.5), layout="constrained")
    axes = figure.subplots()
    axes.axvline(1, color="black", linewidth=1, label="tuned AdamW")
    for name, marker in MARKERS.items():
        ratios = np.clip([losses[task][name] / losses[task]["AdamW"] for task in tasks], TICKS[0], TICKS[-1])
        style = {"color": "crimson", "s": 55} if name == OURS else {"alpha": 0.55, "s": 28}
        axes.scatter(ratios, tasks, marker=marker, label="tuned Muon" if name == "Muon" else name, **style)
    axes.set_xscale("log")
    axes.set_xticks(TICKS, map(str, TICKS))
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.set_xlabel("test loss as a share of tuned AdamW's, at equal steps")
    axes.grid(axis="y", alpha=0.25)
    axes.legend(loc="lower left")
    figure.savefig(path, dpi=110)


def _print_header(cells: Sequence[str]) -> None:
    print()
    _print_row(cells)
    print("|---" * len(cells) + "|")


def _print_row(cells: Sequence[str]) -> None:
    print(f"| {' | '.join(cells)} |")
