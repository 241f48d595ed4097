"""The report of a sweep of `run: train`."""

import math

import pytest

from l2l import sweep
from l2l.report import plots
from l2l.report.summary import Summary
from tests.helpers import run_l2l


def test_it_names_the_problem_starts_at_epoch_0_and_draws_baselines():
    net_options = {"layers": [], "scale": 1e-4}
    config = {"problem": "digits", "target": "validation", "num_steps": 3, "num_epochs": 1, "net_options": net_options}
    results = sweep.run({"run": "train", "seeds": 2, "config": config | {"evaluation_epochs": 1, "recipe": "original"}})
    assert len({result.score for result in results}) == 2

    done = run_l2l("report", "runs", "--baseline=Adam", "--baseline", "chance=2.3")
    assert all(words in done.stdout for words in ("train, on digits", "chance: 2.3", "--target=validation"))
    assert float(done.stdout.partition("tuned Adam: ")[2].split()[0]) < results[0].score

    summary = Summary("train", results)
    summary.baselines = {"low": 1.0}
    (axes,) = plots.curves(summary).axes
    *trials, baseline = axes.lines
    assert [list(line.get_xdata()) for line in trials] == [[0, 1]] * 2
    assert trials[0].get_ydata()[0] == pytest.approx(math.log(10), rel=0.01)
    assert (axes.get_title(), baseline.get_ydata()[0], axes.get_ylim()[0] < 1) == ("digits", 1, True)
