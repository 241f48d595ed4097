import shutil
import statistics

import pytest

from l2l import UserError, sweep
from tests.sweep.trainables import steps

BOWL = {
    "run": lambda config: {"loss": (config["x"] - 3) ** 2 + config["kind"]["cost"]},
    "metric": "loss",
    "config": {"x": {"uniform": [-10, 10]}, "kind": {"choice": [{"cost": 30}, {"cost": 0}]}, "n": {"randint": [0, 3]}},
}


def in_order(results):
    return [
        (result.config, result.state, len(result.rows)) for result in sorted(results, key=lambda result: result.repeat)
    ]


def test_tpe_closes_in_and_resumes_as_if_unbroken():
    whole = sweep.run(BOWL | {"search": "tpe", "repeat": 40}, local_dir="whole")
    assert statistics.median(result.score for result in whole if result.repeat >= 20) < 10  # By chance it is 45.
    shutil.rmtree(max(sweep.run(BOWL | {"search": "tpe", "repeat": 15}), key=lambda result: result.repeat).folder)
    assert in_order(sweep.run(BOWL | {"search": "tpe", "repeat": 40})) == in_order(whole)


def test_halving_stops_poor_trials_and_resumes_as_if_unbroken():
    config = {"x": {"uniform": [0, 100]}, "steps": 9}
    spec = {
        "run": "tests.sweep.trainables:count",
        "metric": "loss",
        "search": {"sampler": "random", "halving": True},
        "config": config,
    }
    sweep.run(spec | {"repeat": 6})
    results = sweep.run(spec | {"repeat": 15})
    assert len(steps()) == sum(len(result.rows) for result in results) < 15 * 9 / 2
    assert (results[0].state, results[0].config["x"]) == ("done", min(result.config["x"] for result in results))
    assert (results[-1].state, results[-1].cause) == ("stopped", "successive halving stopped it")
    assert in_order(results) == in_order(sweep.run(spec | {"repeat": 15}, local_dir="whole"))


def test_a_search_needs_a_metric():
    with pytest.raises(UserError, match="search: needs the spec's `metric`"):
        sweep.run({"run": print, "search": "tpe"})
