"""One self-contained HTML page for a sweep. It has no scripts, and all text is escaped."""

import base64
from html import escape

from matplotlib.figure import Figure

from l2l.report import plots, tables
from l2l.report.summary import Summary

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


def _table(header: list[str], rows: list[list[str]], kind: str) -> str:
    def line(cells: list[str], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>\n"

    body = "".join(line(row, "td") for row in rows)
    return f'<table class="{kind}"><thead>{line(header, "th")}</thead><tbody>\n{body}</tbody></table>'


def _image(figure: Figure, description: str) -> str:
    content = base64.b64encode(plots.rendered(figure, "svg")).decode()
    return f'<img alt="{escape(description)}" src="data:image/svg+xml;base64,{content}">'


def _section(summary: Summary) -> list[str]:
    better = "lower" if summary.mode == "min" else "higher"
    ranked = f" Ranked by {summary.metric}, where {better} is better; repeats show as mean ± standard error."
    parts = [f"<h1>{escape(summary.name)}</h1>"]
    parts.append(f"<p>Trials: {len(summary.trials)}.{escape(ranked) if summary.metric else ''}</p>")
    parts.append(_table(*tables.ranking(summary), "ranking"))
    if command := summary.evaluate_command():
        parts += ["<h2>Evaluate the best nets</h2>", f"<pre>{escape(command, quote=False)}</pre>"]
    if summary.metric and any(variant.scores for variant in summary.variants):
        parts += ["<h2>Curves</h2>", _image(plots.curves(summary), "The best variants' results over time")]
        if effects := summary.effects():
            parts += ["<h2>Each option's effect</h2>", "<p>A dot is a trial, and a bar is the mean for that value.</p>"]
        for option, scores in list(effects.items())[:30]:
            parts.append(_image(plots.effect(option, scores, summary.metric), f"{summary.metric} by {option}"))
    if troubled := [[t.tag, t.state, t.cause or "", str(t.log)] for t in summary.trials if t.has_trouble]:
        parts += [
            "<h2>Trials that failed or diverged</h2>",
            _table(["trial", "state", "cause", "log"], troubled, "trouble"),
        ]
    return parts


def html(summaries: list[Summary]) -> str:
    title = f"<title>{escape(', '.join(summary.name for summary in summaries))}</title>"
    return "\n".join([_HEAD, title, *(part for summary in summaries for part in _section(summary)), "</html>\n"])
