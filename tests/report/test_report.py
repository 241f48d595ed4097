import base64
import csv
import json
import re
import xml.dom.minidom
from pathlib import Path

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from l2l import sweep
from l2l.sweep import grid_search
from tests.helpers import run_l2l

HOSTILE = ["=1+1", "<script>alert(1)</script> $x^$ [bold] \x1b[2J"]


@pytest.fixture(autouse=True)
def finished_sweep(own_folder):
    def trial(config, trial):
        yield {"gain": 0, "note": config["word"]}
        if config["word"] != "=1+1" and config["size"] == 1:
            raise ValueError(config["word"])
        yield {"gain": config["size"] + trial.repeat}

    config = {"size": grid_search([1, 10]), "word": grid_search(HOSTILE), "same": 1}
    sweep.run(
        {"<b>name": {"run": trial, "config": config, "metric": "gain", "mode": "max", "repeat": 2, "max_failures": 0}}
    )


def test_repeats_are_grouped_in_the_table_and_the_exports():
    done = run_l2l("report", "runs", "--csv=out/table.csv", "--json=out/all.json", "--tensorboard")
    assert done.returncode == 0
    assert all(words in done.stdout for words in ("10.5 ± 0.5", "2 failed", "[bold]", "trial.log"))
    assert "\x1b" not in done.stdout

    variants = json.loads(Path("out/all.json").read_text())["experiments"]["<b>name"]["variants"]
    assert [(v["options"]["size"], v["mean"]) for v in variants] == [(10, 10.5), (10, 10.5), (1, 1.5), (1, None)]
    assert json.loads(run_l2l("report", "runs", "--json", "-").stdout)["experiments"]["<b>name"]["variants"] == variants
    rows = list(csv.DictReader(Path("out/table.csv").read_text().splitlines()))
    assert (rows[2]["word"], float(rows[2]["standard_error"]), "same" in rows[2]) == (
        "'=1+1",
        pytest.approx(0.5),
        False,
    )
    folder = Path(rows[2]["folder"])
    assert "'=1+1" in (folder / "progress.csv").read_text()
    assert [event.value for event in EventAccumulator(str(folder)).Reload().Scalars("gain")] == [0, 2]


def test_the_page_stands_alone_and_text_stays_text():
    run_l2l("report", "runs")
    page = Path("runs/report.html").read_text()
    assert "&lt;script&gt;alert(1)" in page
    assert not re.search("<script|<b>|https?:", page)
    images = [base64.b64decode(image) for image in re.findall(r'base64,([^"]*)', page)]
    assert len(images) == 3  # the curves, and each option's effect
    assert not any(xml.dom.minidom.parseString(image).getElementsByTagName("script") for image in images)


def test_tied_trials_rank_alike_in_a_sweep_and_its_report():
    widths = sweep.grid_search([16, 8, 128])
    results = sweep.run(
        {"run": lambda config: {"loss": 1.0}, "metric": "loss", "local_dir": "own", "config": {"width": widths}}
    )
    reported = csv.DictReader(run_l2l("report", "own", "--csv=-").stdout.splitlines())
    assert [result.config["width"] for result in results] == [int(row["width"]) for row in reported] == [8, 16, 128]


def test_a_variant_that_diverged_once_has_no_mean():
    def fit(config, trial):
        return {"loss": float("nan") if config["rate"] > 1 and trial.repeat else 1 / config["rate"]}

    sweep.run(
        {"run": fit, "metric": "loss", "local_dir": "own", "repeat": 2, "config": {"rate": sweep.grid_search([1, 2])}}
    )
    reported = csv.DictReader(run_l2l("report", "own", "--csv=-").stdout.splitlines())
    assert [(row["rate"], row["mean"]) for row in reported] == [("1", "1.0"), ("2", "")]


def test_a_summary_exports_to_pandas_markdown_and_latex():
    summary = sweep.summary("runs")
    frame = summary.to_dataframe()
    assert (list(frame["size"]), list(frame["mean"].fillna(-1))) == ([10, 10, 1, 1], [10.5, 10.5, 1.5, -1])
    assert set(frame["word"]) == set(HOSTILE)
    assert "10.5 ± 0.5" in repr(summary)
    assert run_l2l("report", "runs", "--markdown=-").stdout == summary.to_markdown()
    assert run_l2l("report", "runs", "--latex=-").stdout.count(r"10.5 $\pm$ 0.5") == 2
