import itertools
import time
from pathlib import Path

import pytest

import l2l
from l2l import sweep


def endless(config, trial):
    for step in itertools.count(trial.state or 0):
        time.sleep(0.05)
        trial.state = step + 1
        yield {"step": step, "done": step == config["last"]}


def test_time_stops_a_trial_and_adds_up_over_runs():
    spec = {"run": endless, "config": {"last": 100}}
    for limit in (0.2, 0.6):
        (result,) = sweep.run(spec | {"stop": {"time_total_s": limit}})
        times = [row["time_total_s"] for row in result.rows]
        assert result.state == "stopped"
        assert times == sorted(times)
        assert max(times[:-1], default=0) < limit <= times[-1]
        assert [row["step"] for row in result.rows] == list(range(len(times)))


def test_time_stops_training_between_its_evaluations():
    config = {"num_epochs": 5000, "evaluation_period": 5000, "num_steps": 20, "evaluation_epochs": 1}
    (result,) = sweep.run({"run": "train", "config": config, "stop": {"time_total_s": 1}})
    assert (result.state, len(result.rows)) == ("stopped", 1)
    assert result.result["epoch"] < 5000
    assert (result.folder / "nets/cw.l2l").is_file()


def test_reporting_done_ends_a_trial():
    spec = {"run": endless, "config": {"last": 2}, "stop": {"step": 9}}
    for _ in range(2):
        (result,) = sweep.run(spec)
        assert (result.state, len(result.rows)) == ("done", 3)


def test_a_misspelt_stop_key_is_an_error_at_the_first_trial_s_end():
    spec = {"run": endless, "config": {"last": sweep.grid_search([1, 2])}, "stop": {"steps": 1}}
    with pytest.raises(l2l.UserError, match='stop: unknown result "steps"; did you mean "step"'):
        sweep.run(spec)
    assert len(list(Path("runs").glob("*/*/trial.json"))) == 1


def test_or_in_the_end_if_the_trial_has_none():
    with pytest.raises(l2l.UserError, match='did you mean "step"'):
        sweep.run({"run": lambda config: ({"step": step} for step in itertools.count()), "stop": {"steps": 1}})


def test_halving_stops_a_trial_whose_metric_is_nan():
    def fit(config):
        for _ in range(27):
            yield {"loss": float("nan") if config["rate"] > 0.5 else config["rate"]}

    search = {"repeat": 8, "search": {"sampler": "random", "halving": True}, "config": {"rate": sweep.uniform(0, 1)}}
    trials = sweep.run({"run": fit, "metric": "loss"} | search)
    assert {(trial.state, len(trial.rows)) for trial in trials if trial.config["rate"] > 0.5} == {("diverged", 1)}
