"""Plots of curves and of options' effects."""

import io
import math
import warnings
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from l2l.errors import UserError, listing
from l2l.report.summary import Summary, mean_and_error, text
from l2l.report.tables import printable
from l2l.results.records import TrialResult, is_number
from l2l.results.rows import flat

MAX_CURVES = 10


def _label(words: str, length: int = 70) -> str:
    """Text that Matplotlib won't read as mathematics."""
    words = printable(words if len(words) <= length else words[: length - 1] + "…")
    return words.replace("\n", " ").replace("$", r"\$").lstrip("_")


def _axes(width: float, height: float, across: str, up: str) -> Any:
    axes = Figure(figsize=(width, height), layout="constrained").subplots()
    axes.set(xlabel=_label(across, 40), ylabel=_label(up, 40))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    return axes


def _scale(values: list[Any], ratio: float = 5) -> str:
    values = [value for value in values if is_number(value)]
    return "log" if values and 0 < ratio * min(values) < max(values) else "linear"


def draw_losses(axes: Any, optimizers: dict[str, dict[str, Any]]) -> None:
    for name, entry in optimizers.items():
        curve = [math.nan if loss is None else loss for loss in entry["curve"]]
        style = {"linewidth": 1.1} if "learning_rate" in entry else {"linewidth": 2.4, "zorder": 3}
        label = f"{name} ({entry['diverged']} diverged)" if entry["diverged"] else name
        axes.plot(range(1, len(curve) + 1), curve, label=_label(label), **style)
    axes.set_yscale(_scale([loss for entry in optimizers.values() for loss in entry["curve"]]))
    axes.legend(frameon=False)


def losses(optimizers: dict[str, dict[str, Any]], title: str) -> Figure:
    axes = _axes(7, 4.2, "step", "loss")
    axes.set_title(_label(title))
    draw_losses(axes, optimizers)
    return axes.figure


def curves(summary: Summary) -> Figure:
    """The best variants' trials, a colour to each variant."""
    rows = [row for trial in summary.trials for row in trial.rows]
    across = "epoch" if all(is_number(row.get("epoch")) for row in rows) else "training_iteration"
    up = "evaluation_loss" if summary.metric == "best_evaluation_loss" else summary.metric or ""
    axes, shown = _axes(9.5, 4.2, across, up), []

    def points(trial: TrialResult) -> list[tuple[float, float]]:
        return [(row[across], row[up]) for row in map(flat, trial.rows) if is_number(row.get(up)) and across in row]

    for rank, variant in enumerate(summary.variants[:MAX_CURVES], start=1):
        for number, own in enumerate(filter(None, map(points, variant.trials))):
            label = None if number else _label(f"{rank}. {variant.label()}", 55)
            axes.plot(*zip(*own, strict=True), color=f"C{rank - 1}", marker="." if len(own) < 40 else None, label=label)
            shown += [value for _, value in own]
    axes.set_yscale(_scale(shown))
    if shown:
        axes.figure.legend(loc="outside right upper", frameon=False, fontsize="small")
    return axes.figure


def effect(option: str, scores: list[tuple[Any, list[float]]], metric: str) -> Figure:
    """Each trial's score against the option's value, with the mean for each value if there are few."""
    axes, values = _axes(4.4, 3.2, option, metric), [value for value, _ in scores]
    is_continuous = len(values) > 8 and all(map(is_number, values))
    for place, (value, own) in enumerate(scores):
        axes.plot([value if is_continuous else place] * len(own), own, "o", color="C0", alpha=0.45, markersize=5)
        if own and not is_continuous:
            axes.plot(place, mean_and_error(own)[0], "_", color="black", markersize=22, markeredgewidth=2)
    if is_continuous:
        axes.set_xscale(_scale(values, 30))
    else:
        axes.set_xticks(
            range(len(values)), [_label(text(value), 18) for value in values], rotation=30 * (len(values) > 4)
        )
        axes.set_xlim(-0.5, len(values) - 0.5)
    axes.set_yscale(_scale([score for _, own in scores for score in own]))
    return axes.figure


def format_of(path: Path) -> str:
    kind, known = path.suffix[1:].lower() or "png", FigureCanvasAgg.get_supported_filetypes()
    if kind not in known:
        raise UserError(f"cannot write a plot as {path.suffix} (known: {listing(known)})")
    return kind


def rendered(figure: Figure, kind: str) -> bytes:
    content = io.BytesIO()
    with warnings.catch_warnings(), matplotlib.rc_context({"svg.fonttype": "none"}):
        warnings.simplefilter("ignore")  # of glyphs that the font lacks
        figure.savefig(content, format=kind, dpi=130)
    return content.getvalue()
