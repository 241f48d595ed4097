"""The parts that all plots share: axes, labels, scales and files."""

import io
import os
import statistics
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Self

import matplotlib
import matplotlib.figure
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from l2l._support.files import writable, write_output
from l2l.errors import UserError, listing
from l2l.report.text import printable
from l2l.results.rows import is_number

_DOTS_PER_INCH = 130
_MARGIN = 0.05
_FINELY_LABELLED_RATIO = 300  # A logarithmic axis that spans less has labels at 2 and 5 too.


class Figure(matplotlib.figure.Figure):
    """A notebook shows it, even if pyplot has never been imported."""

    def saved(self, path: str | os.PathLike[str] | None) -> Self:
        """Writes the figure in the format of the file's name, if there is a file, and returns the figure."""
        if path is not None:
            write_output(writable(Path(path)), rendered(self, format_of(Path(path))))
        return self

    def _repr_png_(self) -> bytes:
        return rendered(self, "png")


def new_figure(width: float, height: float) -> Figure:
    """Makes an empty figure, with its size in inches."""
    return Figure(figsize=(width, height), layout="constrained")


def prepare(axes: Axes, x_name: str, y_name: str) -> Axes:
    """Names and styles the axes."""
    axes.set(xlabel=label(x_name, length=40), ylabel=label(y_name, length=40))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    return axes


def label(words: str, length: int = 70) -> str:
    """Shortens and escapes a text, so that Matplotlib won't read it as mathematics."""
    if len(words) > length:
        words = words[: length - 1] + "…"
    return printable(words).replace("\n", " ").replace("$", r"\$")


def legend(figure: Figure, lines: Sequence[Artist], labels: Sequence[str], **options: Any) -> None:
    """Draws a legend. It sets the labels afterwards, as Matplotlib may leave out one that starts with an underscore."""
    drawn = figure.legend(lines, ["line"] * len(lines), frameon=False, **options)
    for shown, words in zip(drawn.get_texts(), labels, strict=True):
        shown.set_text(words)


def scale(values: Iterable[object], least_ratio: float = 5) -> str:
    """Chooses an axis's scale, which is logarithmic for positive values that span `least_ratio`."""
    numbers = [value for value in values if is_number(value)]
    is_wide = numbers and 0 < least_ratio * min(numbers) < max(numbers)
    return "log" if is_wide else "linear"


def fit_y_axis(
    axes: Axes, curves: Iterable[Sequence[object]], is_lower_better: bool = True, headroom: float = 3
) -> None:
    """Shows values up to `headroom` times the usual curve's worst, so that one that blows up leaves the picture."""
    sign = 1 if is_lower_better else -1
    losses = [[sign * value for value in curve if is_number(value)] for curve in curves]
    losses = [curve for curve in losses if curve]
    if not losses:
        return
    best = min(map(min, losses))
    usual = statistics.median_low(map(max, losses))
    ceiling = usual + (headroom - 1) * max(usual - best, abs(usual))
    worst = max(loss for curve in losses for loss in curve if loss <= ceiling)
    _show_range(axes, *sorted([sign * best, sign * worst]))


def _show_range(axes: Axes, low: float, high: float) -> None:
    if scale([low, high]) == "linear":
        margin = _MARGIN * (high - low or abs(high) or 1)
        axes.set_ylim(low - margin, high + margin)
        return
    factor = (high / low) ** _MARGIN
    axes.set_ylim(low / factor, high * factor)
    axes.set_yscale("log")
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axes.yaxis.set_minor_formatter(NullFormatter())
    if high / low < _FINELY_LABELLED_RATIO:
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))


def format_of(path: Path) -> str:
    """Gives the image format that a file's name asks for."""
    kind = path.suffix[1:].lower() or "png"
    known = FigureCanvasAgg.get_supported_filetypes()
    if kind not in known:
        raise UserError(f"cannot write a plot as {path.suffix} (known: {listing(known)})")
    return kind


def rendered(figure: matplotlib.figure.Figure, kind: str) -> bytes:
    """Renders a figure as an image file's contents."""
    content = io.BytesIO()
    with warnings.catch_warnings(), matplotlib.rc_context({"svg.fonttype": "none"}):
        warnings.simplefilter("ignore")  # of glyphs that the font lacks
        figure.savefig(content, format=kind, dpi=_DOTS_PER_INCH)
    return content.getvalue()
