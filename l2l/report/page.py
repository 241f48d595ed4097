"""One self-contained HTML page for a sweep. It has no scripts, and all text is escaped."""

import base64
from collections.abc import Sequence
from html import escape

from matplotlib.figure import Figure

from l2l.report import figures, plots
from l2l.report.summary import Summary
from l2l.report.tables import Table

_MOST_EFFECTS = 30

_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<style>
body { font: 15px/1.5 system-ui, sans-serif; color: #1d2430; background: #fff; max-width: 60rem; margin: 2rem auto;
  padding: 0 1rem; overflow-wrap: anywhere }
h2 { font-size: 1.1rem; margin: 2rem 0 .5rem }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; display: block; overflow-x: auto }
th, td { text-align: left; padding: .3rem 1.5rem .3rem .5rem; border-bottom: 1px solid #dde1e7; overflow-wrap: normal }
.ranking tbody tr:first-child { background: #eef5fc; font-weight: 600 }
pre { background: #f4f5f7; padding: .75rem; white-space: pre-wrap; user-select: all }
img { max-width: 100% }
p { color: #525c6b }
</style>
"""


def html(summaries: list[Summary]) -> str:
    """Writes the page, with a section for each experiment."""
    names = ", ".join(summary.name for summary in summaries)
    parts = [_HEAD, f"<title>{escape(names)}</title>"]
    for summary in summaries:
        parts += [*_ranking(summary), *_command(summary), *_plots(summary), *_trouble(summary)]
    return "\n".join([*parts, "</html>\n"])


def _ranking(summary: Summary) -> list[str]:
    caption = f"Trials: {len(summary.trials)}."
    if summary.metric:
        better = "lower" if summary.mode == "min" else "higher"
        caption += f" Ranked by {summary.metric}, where {better} is better; repeats show as mean ± standard error."
    return [
        f"<h1>{escape(summary.title)}</h1>",
        f"<p>{escape(caption)}</p>",
        _table(summary.ranking(), "ranking"),
    ]


def _command(summary: Summary) -> list[str]:
    command = summary.evaluate_command()
    if not command:
        return []
    return ["<h2>Evaluate the best nets</h2>", f"<pre>{escape(command, quote=False)}</pre>"]


def _plots(summary: Summary) -> list[str]:
    if not summary.metric or not any(variant.scores for variant in summary.variants):
        return []
    parts = ["<h2>Curves</h2>", _image(plots.curves(summary), "The best variants' results over time")]
    if summary.options:
        parts += ["<h2>Each option's effect</h2>", "<p>A dot is a trial, and a bar is the mean for that value.</p>"]
    for option in summary.options[:_MOST_EFFECTS]:
        parts.append(_image(plots.effect(option, summary), f"{summary.metric} by {option}"))
    return parts


def _trouble(summary: Summary) -> list[str]:
    rows = [
        [trial.tag, trial.state, trial.cause or "", str(trial.log)] for trial in summary.trials if trial.has_trouble
    ]
    if not rows:
        return []
    table = Table(["trial", "state", "cause", "log"], rows)
    return ["<h2>Trials that failed or diverged</h2>", _table(table, "trouble")]


def _table(table: Table, css_class: str) -> str:
    head = _row(table.header, "th")
    body = "".join(_row(row, "td") for row in table.rows)
    return f'<table class="{css_class}"><thead>{head}</thead><tbody>\n{body}</tbody></table>'


def _row(cells: Sequence[str], tag: str) -> str:
    return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>\n"


def _image(figure: Figure, description: str) -> str:
    content = base64.b64encode(figures.rendered(figure, "svg")).decode()
    return f'<img alt="{escape(description)}" src="data:image/svg+xml;base64,{content}">'
