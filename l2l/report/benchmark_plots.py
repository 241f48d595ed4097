"""Plots of a benchmark: its ratios on each task, and its performance profile."""

from collections.abc import Collection, Mapping

from l2l.report import figures
from l2l.report.figures import Figure

_TICKS = (0.25, 0.5, 0.7, 1, 1.4, 2, 4)
_MARKERS = "osD^vP"
_PROFILE_TICKS = (1, 1.02, 1.05, 1.1, 1.2, 1.5, 2, 3)
_EVEN_EXCESS = 0.02  # The profile's axis is linear up to this much above the best, and then logarithmic.


def ratios(by_label: Mapping[str, Mapping[str, float]], rival: str, rivals: Collection[str]) -> Figure:
    """Draws a row for each task, with a point for each optimizer's ratio to the rival."""
    first = next(iter(by_label.values()))
    tasks = sorted(first, key=first.__getitem__, reverse=True)
    figure = figures.new_figure(7.5, 1.2 + 0.24 * len(tasks))
    axes = figures.prepare(figure.subplots(), f"final test loss / tuned {rival}'s", "")
    axes.axvline(1, color="black", linewidth=1)
    points = []
    for index, (label, by_task) in enumerate(by_label.items()):
        shown = [min(max(by_task[task], _TICKS[0]), _TICKS[-1]) for task in tasks]
        style = {"s": 25, "alpha": 0.6} if label in rivals else {"s": 50, "zorder": 3}
        points.append(axes.scatter(shown, range(len(tasks)), marker=_MARKERS[index % len(_MARKERS)], **style))
    axes.set_xscale("log")
    axes.set_xticks(_TICKS, map(str, _TICKS))
    axes.set_yticks(range(len(tasks)), map(figures.label, tasks))
    axes.minorticks_off()
    figures.legend(figure, points, [figures.label(label, length=30) for label in by_label], loc="outside right upper")
    return figure


def profile(sorted_ratios: Mapping[str, list[float]], rivals: Collection[str]) -> Figure:
    """Draws, for each optimizer, the share of its ratios that are at most each factor."""
    figure = figures.new_figure(7.5, 4)
    axes = figures.prepare(figure.subplots(), "final test loss / the best on that task", "share of tasks")
    most = _PROFILE_TICKS[-1]
    lines = []
    for label, each in sorted_ratios.items():
        factors = sorted({1, most, *(ratio for ratio in each if ratio < most)})
        shares = [sum(ratio <= factor for ratio in each) / len(each) for factor in factors]
        excesses = [factor - 1 for factor in factors]
        lines += axes.step(excesses, shares, where="post", linewidth=1.1 if label in rivals else 2.2)
    axes.set_xscale("symlog", linthresh=_EVEN_EXCESS, linscale=0.4)
    axes.set_xticks([tick - 1 for tick in _PROFILE_TICKS], map(str, _PROFILE_TICKS))
    axes.set(xlim=(0, most - 1), ylim=(0, 1.02))
    axes.minorticks_off()
    figures.legend(
        figure, lines, [figures.label(label, length=30) for label in sorted_ratios], loc="outside right upper"
    )
    return figure
