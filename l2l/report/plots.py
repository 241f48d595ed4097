"""Plots of a sweep: its curves, and its options' effects."""

from matplotlib.axes import Axes

from l2l.report import figures
from l2l.report.figures import Figure
from l2l.report.summary import Effect, Summary, mean_and_error
from l2l.report.text import text
from l2l.results import records
from l2l.results.rows import ITERATION, flat, is_number
from l2l.results.trials import TrialResult

_MOST_CURVES = 10
_MOST_MARKED_POINTS = 39
_MOST_DISCRETE_VALUES = 8  # An option with more numbers than this gets a numeric axis.
_MOST_LEVEL_LABELS = 4
_DASHES = ("--", ":", "-.")
_EFFECT_HEADROOM = 100  # Poor values of an option are worth seeing.


def curves(summary: Summary) -> Figure:
    """Plots the best variants' trials, a colour to each variant, and a level line for each baseline."""
    has_epochs = all(is_number(row.get("epoch")) for trial in summary.trials for row in trial.rows)
    x_name = "epoch" if has_epochs else ITERATION
    y_name = "evaluation_loss" if summary.metric == "best_evaluation_loss" else summary.metric or ""
    figure, axes = _figure(9.5, 4.2, x_name, y_name)
    axes.set_title(figures.label(summary.problem or ""))
    shown = []
    named_lines = {}
    for index, variant in enumerate(summary.variants[:_MOST_CURVES]):
        label = figures.label(f"{index + 1}. {variant.label}", length=55)
        for trial in variant.trials:
            x, y = _points(trial, x_name, y_name)
            if x:
                marker = "." if len(x) <= _MOST_MARKED_POINTS else None
                (named_lines[label],) = axes.plot(x, y, color=f"C{index}", marker=marker, label=label)
                shown.append(y)
    for index, (name, level) in enumerate(summary.baselines.items()):
        dashes = _DASHES[index % len(_DASHES)]
        label = figures.label(f"{name}: {text(level)}")
        named_lines[label] = axes.axhline(level, color="black", linestyle=dashes, linewidth=1, label=label)
    if has_epochs:
        axes.set_xlim(left=0)
    figures.fit_y_axis(axes, [[*curve, *summary.baselines.values()] for curve in shown], summary.mode == "min")
    if shown:
        figures.legend(figure, [*named_lines.values()], [*named_lines], loc="outside right upper", fontsize="small")
    return figure


def effect(option: str, summary: Summary) -> Figure:
    """Plots each trial's score against the option's value, with the mean for each value if there are few."""
    figure, axes = _figure(4.4, 3.2, option, summary.metric or "")
    effects = summary.effects(option)
    values = [value for value, *_ in effects]
    if len(values) > _MOST_DISCRETE_VALUES and all(map(is_number, values)):
        for value, scores, _ in effects:
            _draw_dots(axes, value, scores)
        axes.set_xscale(figures.scale(values, least_ratio=30))
    else:
        _draw_levels(axes, effects)
    dots = [[score] for _, scores, _ in effects for score in scores]
    figures.fit_y_axis(axes, dots, summary.mode == "min", _EFFECT_HEADROOM)
    return figure


def _draw_levels(axes: Axes, effects: list[Effect]) -> None:
    for place, (_, scores, has_diverged) in enumerate(effects):
        _draw_dots(axes, place, scores)
        mean, _ = mean_and_error(scores)
        if mean is not None and not has_diverged:
            axes.plot(place, mean, "_", color="black", markersize=22, markeredgewidth=2)
    labels = [figures.label(text(value), length=18) for value, *_ in effects]
    axes.set_xticks(range(len(effects)), labels, rotation=30 if len(effects) > _MOST_LEVEL_LABELS else 0)
    axes.set_xlim(-0.5, len(effects) - 0.5)


def _figure(width: float, height: float, x_name: str, y_name: str) -> tuple[Figure, Axes]:
    figure = figures.new_figure(width, height)
    return figure, figures.prepare(figure.add_subplot(), x_name, y_name)


def _points(trial: TrialResult, x_name: str, y_name: str) -> tuple[list[float], list[float]]:
    all_rows = [records.read(trial.folder / records.START), *trial.rows]
    rows = [row for row in map(flat, all_rows) if x_name in row and is_number(row.get(y_name))]
    return [row[x_name] for row in rows], [row[y_name] for row in rows]


def _draw_dots(axes: Axes, x: float, scores: list[float]) -> None:
    axes.plot([x] * len(scores), scores, "o", color="C0", alpha=0.45, markersize=5)
