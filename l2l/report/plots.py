"""Plots of curves and of options' effects."""

import io
import math
import warnings
from collections.abc import Iterable
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from l2l.errors import UserError, listing
from l2l.report.summary import Effect, Summary, mean_and_error
from l2l.report.tables import Entries
from l2l.report.text import printable, text
from l2l.results.rows import ITERATION, flat, is_number
from l2l.results.trials import TrialResult

_MOST_CURVES = 10
_MOST_MARKED_POINTS = 39
_MOST_DISCRETE_VALUES = 8  # An option with more numbers than this gets a numeric axis.
_MOST_LEVEL_LABELS = 4
_DOTS_PER_INCH = 130


def losses(optimizers: Entries, title: str) -> Figure:
    """Each optimizer's mean loss at each step."""
    figure, axes = _figure(7, 4.2, "step", "loss")
    axes.set_title(_label(title))
    draw_losses(axes, optimizers)
    return figure


def draw_losses(axes: Axes, optimizers: Entries) -> None:
    """As `losses`, on given axes. Learned optimizers stand out."""
    for name, entry in optimizers.items():
        curve = [math.nan if loss is None else loss for loss in entry["curve"]]
        steps = range(1, len(curve) + 1)
        label = _label(f"{name} ({entry['diverged']} diverged)" if entry["diverged"] else name)
        if "learning_rate" in entry:
            axes.plot(steps, curve, label=label, linewidth=1.1)
        else:
            axes.plot(steps, curve, label=label, linewidth=2.4, zorder=3)
    axes.set_yscale(_scale(loss for entry in optimizers.values() for loss in entry["curve"]))
    axes.legend(frameon=False)


def curves(summary: Summary) -> Figure:
    """The best variants' trials, a colour to each variant."""
    has_epochs = all(is_number(row.get("epoch")) for trial in summary.trials for row in trial.rows)
    x_name = "epoch" if has_epochs else ITERATION
    y_name = "evaluation_loss" if summary.metric == "best_evaluation_loss" else summary.metric or ""
    figure, axes = _figure(9.5, 4.2, x_name, y_name)
    shown: list[float] = []
    for index, variant in enumerate(summary.variants[:_MOST_CURVES]):
        label: str | None = _label(f"{index + 1}. {variant.label}", length=55)
        for trial in variant.trials:
            x, y = _points(trial, x_name, y_name)
            if x:
                axes.plot(x, y, color=f"C{index}", marker="." if len(x) <= _MOST_MARKED_POINTS else None, label=label)
                label = None  # The legend names each variant once.
                shown += y
    axes.set_yscale(_scale(shown))
    if shown:
        figure.legend(loc="outside right upper", frameon=False, fontsize="small")
    return figure


def effect(option: str, effects: list[Effect], metric: str) -> Figure:
    """Each trial's score against the option's value, with the mean for each value if there are few."""
    figure, axes = _figure(4.4, 3.2, option, metric)
    values = [value for value, _ in effects]
    if len(values) > _MOST_DISCRETE_VALUES and all(map(is_number, values)):
        for value, scores in effects:
            _draw_dots(axes, value, scores)
        axes.set_xscale(_scale(values, least_ratio=30))
    else:
        for place, (_, scores) in enumerate(effects):
            _draw_dots(axes, place, scores)
            mean, _ = mean_and_error(scores)
            if mean is not None:
                axes.plot(place, mean, "_", color="black", markersize=22, markeredgewidth=2)
        labels = [_label(text(value), length=18) for value in values]
        axes.set_xticks(range(len(values)), labels, rotation=30 if len(values) > _MOST_LEVEL_LABELS else 0)
        axes.set_xlim(-0.5, len(values) - 0.5)
    axes.set_yscale(_scale(score for _, scores in effects for score in scores))
    return figure


def format_of(path: Path) -> str:
    """The image format that a file's name asks for."""
    kind = path.suffix[1:].lower() or "png"
    known = FigureCanvasAgg.get_supported_filetypes()
    if kind not in known:
        raise UserError(f"cannot write a plot as {path.suffix} (known: {listing(known)})")
    return kind


def rendered(figure: Figure, kind: str) -> bytes:
    """The figure as an image file."""
    content = io.BytesIO()
    with warnings.catch_warnings(), matplotlib.rc_context({"svg.fonttype": "none"}):
        warnings.simplefilter("ignore")  # of glyphs that the font lacks
        figure.savefig(content, format=kind, dpi=_DOTS_PER_INCH)
    return content.getvalue()


def _figure(width: float, height: float, x_name: str, y_name: str) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(width, height), layout="constrained")
    axes = figure.add_subplot()
    axes.set(xlabel=_label(x_name, length=40), ylabel=_label(y_name, length=40))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    return figure, axes


def _points(trial: TrialResult, x_name: str, y_name: str) -> tuple[list[float], list[float]]:
    rows = [row for row in map(flat, trial.rows) if x_name in row and is_number(row.get(y_name))]
    return [row[x_name] for row in rows], [row[y_name] for row in rows]


def _draw_dots(axes: Axes, x: float, scores: list[float]) -> None:
    axes.plot([x] * len(scores), scores, "o", color="C0", alpha=0.45, markersize=5)


def _label(words: str, length: int = 70) -> str:
    """Text that Matplotlib won't read as mathematics, or leave out of a legend."""
    if len(words) > length:
        words = words[: length - 1] + "…"
    return printable(words).replace("\n", " ").replace("$", r"\$").lstrip("_")


def _scale(values: Iterable[object], least_ratio: float = 5) -> str:
    """A logarithmic axis, for positive values that span `least_ratio`."""
    numbers = [value for value in values if is_number(value)]
    is_wide = numbers and 0 < least_ratio * min(numbers) < max(numbers)
    return "log" if is_wide else "linear"
