"""Plots of an evaluation: its curves, and what each step did to each variable."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from l2l.report import figures
from l2l.report.figures import Figure
from l2l.report.text import display_name

if TYPE_CHECKING:
    from l2l.report.comparison import Entries

Values = Sequence[float | None]

_MOST_METRICS = 2
_MOST_VARIABLES = 16
_COLOURS = 10
_PANEL_SIZE = (4.6, 3.6)
_TRACE_SIZE = (10, 1.9)
_LEGEND_WIDTH = 1.8
_TRACE_HEADROOM = 100  # Optimizers may well take weights to different sizes.


class _Curve(NamedTuple):
    steps: Sequence[int]
    means: Values
    errors: Values


class _Panel(NamedTuple):
    name: str
    note: str
    curves: dict[str, _Curve]  # by optimizer


def losses(optimizers: "Entries", title: str) -> Figure:
    """Draws a panel for each loss, and for the first metrics."""
    panels = _loss_panels(optimizers) + _metric_panels(optimizers)
    columns = 2 if len(panels) == 4 else len(panels)
    rows = len(panels) // columns
    width, height = _PANEL_SIZE
    figure = figures.new_figure(columns * width + _LEGEND_WIDTH, rows * height)
    styles = _styles(optimizers)
    stable = [label for label, entry in optimizers.items() if not entry["diverged"]]
    for axes, panel in zip(figure.subplots(rows, columns, squeeze=False).flat, panels, strict=True):
        _draw_panel(axes, panel, styles, stable)
    _finish(figure, title, optimizers, styles)
    return figure


def traces(optimizers: "Entries", title: str) -> Figure:
    """Draws a row for each variable, or for some at even gaps if there are many."""
    all_names = list(next(iter(optimizers.values()))["traces"])
    names = all_names[:: math.ceil(len(all_names) / _MOST_VARIABLES)]
    width, height = _TRACE_SIZE
    figure = figures.new_figure(width + _LEGEND_WIDTH, height * len(names) + 1)
    styles = _styles(optimizers)
    grid = figure.subplots(len(names), 2, squeeze=False, sharex=True)
    for name, (sizes, cosines) in zip(names, grid, strict=True):
        x_name = "step" if name == names[-1] else ""
        figures.prepare(sizes, x_name, "root mean square").set_title(figures.label(name), loc="left", fontsize="medium")
        figures.prepare(cosines, x_name, "cosine").set_ylim(-1.05, 1.05)
        _draw_traces(sizes, cosines, {label: entry["traces"][name] for label, entry in optimizers.items()}, styles)
    grid[0, 0].set_title("step (solid) and weights (dashed)", loc="right", fontsize="small")
    grid[0, 1].set_title("step with gradient; −1 is straight downhill", loc="right", fontsize="small")
    shown = f", {len(names)} of {len(all_names)} variables" if len(names) < len(all_names) else ""
    _finish(figure, f"{title.rpartition(':')[0] or title}: the first episode{shown}", optimizers, styles)
    return figure


def _loss_panels(optimizers: "Entries") -> list[_Panel]:
    names = {"curve": "training loss"}
    if any("training_curve" in entry for entry in optimizers.values()):
        names = {"training_curve": "training loss", "curve": "validation loss"}
    panels = []
    for key, name in names.items():
        curves = {
            label: _Curve(range(1, len(entry[key]) + 1), entry[key], entry[f"{key}_errors"])
            for label, entry in optimizers.items()
        }
        panels.append(_Panel(name, "", curves))
    return panels


def _metric_panels(optimizers: "Entries") -> list[_Panel]:
    panels: dict[str, _Panel] = {}
    for label, entry in optimizers.items():
        found = entry.get("metric_curves", {"means": {}})
        for name, means in found["means"].items():
            panel = panels.setdefault(
                name, _Panel(name.replace("_", " "), f"the first {found['episodes']} episodes", {})
            )
            panel.curves[label] = _Curve(found["steps"], means, found["errors"][name])
    return sorted(panels.values(), key=lambda panel: "loss" not in panel.name)[:_MOST_METRICS]


def _styles(optimizers: "Entries") -> dict[str, dict[str, Any]]:
    """Chooses each optimizer's line style, so that learned ones stand out."""
    styles = {}
    for index, (label, entry) in enumerate(optimizers.items()):
        weight = {"linewidth": 1.1} if "learning_rate" in entry else {"linewidth": 2.2, "zorder": 3}
        styles[label] = {"color": f"C{index % _COLOURS}", "linestyle": "-" if index < _COLOURS else ":", **weight}
    return styles


def _draw_panel(axes: Axes, panel: _Panel, styles: dict[str, dict[str, Any]], stable: list[str]) -> None:
    """Draws a panel, whose axis fits the optimizers that never diverged, if there are any."""
    figures.prepare(axes, "step", panel.name).set_title(panel.note, loc="right", fontsize="small")
    for label, curve in panel.curves.items():
        means = _numbers(curve.means)
        errors = _numbers(curve.errors)
        axes.plot(curve.steps, means, **styles[label])
        axes.fill_between(curve.steps, means - errors, means + errors, color=styles[label]["color"], alpha=0.18, lw=0)
    if "accuracy" not in panel.name:  # It is bounded, and rises.
        figures.fit_y_axis(
            axes, [curve.means for label, curve in panel.curves.items() if label in stable or not stable]
        )


def _draw_traces(
    sizes: Axes, cosines: Axes, traces: dict[str, dict[str, Values]], styles: dict[str, dict[str, Any]]
) -> None:
    shown = []
    for label, trace in traces.items():
        steps = range(1, len(trace["cosine"]) + 1)
        colour = styles[label]["color"]
        sizes.plot(steps, _numbers(trace["step_size"]), color=colour)
        sizes.plot(steps, _numbers(trace["weight_size"]), color=colour, linestyle="--")
        cosines.plot(steps, _numbers(trace["cosine"]), color=colour)
        shown.append([size for size in [*trace["step_size"], *trace["weight_size"]] if size])
    figures.fit_y_axis(sizes, shown, headroom=_TRACE_HEADROOM)


def _finish(figure: Figure, title: str, optimizers: "Entries", styles: dict[str, dict[str, Any]]) -> None:
    figure.suptitle(figures.label(title, length=90))
    labels = [
        figures.label(display_name(label, entry), length=30)
        + f" ({entry['diverged']} diverged)" * bool(entry["diverged"])
        for label, entry in optimizers.items()
    ]
    figures.legend(figure, [Line2D([], [], **style) for style in styles.values()], labels, loc="outside right center")


def _numbers(values: Values) -> np.ndarray:
    """Converts values for plotting. None becomes NaN, which leaves a gap."""
    return np.array(values, dtype=float)
