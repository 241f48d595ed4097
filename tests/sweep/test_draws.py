"""`constant_grid_search`, `seeds` and `max_failed_trials`."""

import json
from pathlib import Path

import pytest

import l2l
from l2l import sweep
from tests.helpers import run_l2l


def drawn(**keys):
    config = {"size": sweep.grid_search([1, 2, 3]), "rate": sweep.uniform(0, 1), "noise": {"eval": "random.random()"}}
    trials = sweep.generate_trials({"run": "train", "config": config, "repeat": 2, **keys})
    return [(trial.config["rate"], trial.config["noise"]) for trial in trials]


def test_every_point_of_a_grid_can_get_the_same_draws():
    assert len(set(drawn())) == 6
    first, *_, last = draws = drawn(constant_grid_search=True)
    assert (draws, first != last) == ([first] * 3 + [last] * 3, True)


@pytest.mark.parametrize("search", [None, "tpe"])
def test_seeds_repeat_each_drawn_config_and_are_grouped(search):
    def run(config, trial):
        with Path(config["log"]).open("a") as log:
            log.write(".")
        return {"loss": config["rate"], "seed": trial.seed}

    config = {"rate": sweep.uniform(0, 1), "log": str(Path("log").absolute())}
    spec = {"run": run, "metric": "loss", "config": config, "repeat": 2, "search": search}
    sweep.run(spec)
    results = sweep.run(spec | {"seeds": 3})
    assert (len({result.result["seed"] for result in results}), Path("log").read_text()) == (6, "." * 6)
    variants = json.loads(run_l2l("report", "runs", "--json=-").stdout)["experiments"]["run"]["variants"]
    assert [len(variant["trials"]) for variant in variants] == [3, 3]


def test_a_sweep_ends_after_so_many_failures_and_can_go_on():
    def run(config):
        if config["n"] % 2:
            raise l2l.UserError("odd")
        return {"n": config["n"]}

    spec = {"run": run, "config": {"n": sweep.grid_search(range(6))}}
    with pytest.warns(UserWarning, match="max_failed_trials of 2.* 8 trials left"):
        results = sweep.run({"first": spec | {"max_failed_trials": 2}, "second": spec})
    assert sorted(result.config["n"] for result in results) == [0, 1, 2, 3]
    assert len(sweep.run({"first": spec})) == 6
