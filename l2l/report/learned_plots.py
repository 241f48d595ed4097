"""Plots of what a net has learned."""

import math
from collections.abc import Mapping

import numpy as np
from matplotlib import colormaps
from matplotlib.lines import Line2D

from l2l._support.readable import Json
from l2l.report import figures
from l2l.report.figures import Figure

_MOST_VARIABLES = 20
_PANEL_SIZE = (4.2, 2.8)
_RESPONSE_SIZE = (2.6, 2.2)
_LEGEND_WIDTH = 2.6
_COLUMNS = 2


def hyperparameters(series: Mapping[str, Json], title: str) -> Figure:
    """Draws a panel for each hyperparameter, with a line for each variable, or for some at even gaps."""
    variables = list(series)[:: math.ceil(len(series) / _MOST_VARIABLES)]
    names = list(dict.fromkeys(name for variable in variables for name in series[variable] if name != "step"))
    rows = math.ceil(len(names) / _COLUMNS)
    width, height = _PANEL_SIZE
    figure = figures.new_figure(_COLUMNS * width + _LEGEND_WIDTH, rows * height + 0.5)
    palette = colormaps["tab10" if len(variables) <= _MOST_VARIABLES / 2 else "tab20"]
    colours = {variable: palette(number) for number, variable in enumerate(variables)}
    for number, name in enumerate(names, start=1):
        axes = figures.prepare(figure.add_subplot(rows, _COLUMNS, number), "step", name.replace("_", " "))
        drawn = [variable for variable in variables if name in series[variable]]
        for variable in drawn:
            axes.plot(series[variable]["step"], np.array(series[variable][name], float), color=colours[variable])
        axes.set_yscale(figures.scale(value for variable in drawn for value in series[variable][name]))
    shown = f"; {len(variables)} of {len(series)} variables" if len(variables) < len(series) else ""
    figure.suptitle(figures.label(title, length=80) + shown)
    lines = [Line2D([], [], color=colour) for colour in colours.values()]
    labels = [figures.label(variable, length=32) for variable in variables]
    figures.legend(figure, lines, labels, loc="outside right center", fontsize="small")
    return figure


def responses(by_variable: Mapping[str, Json], label: str, adam_rate: float | None, title: str) -> Figure:
    """Draws a row for a coordinate of each variable, and a column for each step at which it was probed."""
    columns = max(map(len, by_variable.values()))
    width, height = _RESPONSE_SIZE
    figure = figures.new_figure(max(columns, 3) * width, len(by_variable) * height + 1)
    grid = figure.subplots(len(by_variable), columns, squeeze=False)
    for row, (variable, probes) in zip(grid, by_variable.items(), strict=True):
        for axes, probe in zip(row, probes, strict=False):
            figures.prepare(axes, "gradient", "").set_title(f"step {probe['step']}", fontsize="small")
            gradients = np.array(probe["gradients"], float)
            axes.plot(gradients, np.array(probe["steps"], float), color="C0", linewidth=2.2)
            if adam_rate:
                axes.plot(gradients, adam_rate * np.array(probe["adam_steps"], float), color="C1")
            axes.ticklabel_format(scilimits=(-2, 3), useOffset=False)
        row[0].set_ylabel(f"step of\n{figures.label(variable, length=24)}")
    figure.suptitle(figures.label(title, length=80))
    labels = [
        figures.label(label, length=30),
        *([f"Adam at {adam_rate:.2g}, after the same gradients"] if adam_rate else []),
    ]
    lines = [Line2D([], [], color=f"C{number}") for number in range(len(labels))]
    figures.legend(figure, lines, labels, loc="outside lower center", ncols=len(labels))
    return figure
