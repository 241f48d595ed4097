"""The options for training on a broad family."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from parameterized import parameterized

import l2l
from l2l.specs.settings import train_settings
from l2l.tasks.base import Losses
from l2l.tasks.options import MAX_STEPS
from l2l.training.parallel_episodes import ParallelEpisodes
from tests.helpers import ROOT, assert_close, contents, run_l2l, sgd


class Drift(l2l.nets.Rule):
    """Each step is its one weight."""

    def initial_weights(self):
        return {"step": 0.0}

    def step(self, xp, weights, gradient, state, context):
        return weights["step"] + 0 * gradient, state


class Clocked(l2l.nets.Rule):
    """After each step, the variable holds the horizon."""

    def step(self, xp, weights, gradient, state, context):
        horizon = 0.0 if context.horizon is None else xp.cast(context.horizon, gradient)
        return horizon - context.value, state


def sloped(slope):
    return lambda: slope * tf.Variable(0.0)


def updates_of(epochs, **settings):
    """The requests of each update."""
    episodes = ParallelEpisodes(train_settings(settings), seed=0, most_steps=[MAX_STEPS] * 3)
    for epoch in range(epochs):
        episodes.begin_epoch(epoch, {})
        for requests in iter(episodes.next_requests, []):
            yield requests
            for request in requests:
                episodes.advance(request.slot, Losses(*np.zeros((2, request.length + 1))))
            episodes.end_update({})


def test_staggered_updates_each_see_every_part_of_an_episode():
    updates = list(updates_of(3, stagger=True, episodes_per_update=4, num_steps=38, unroll_length=10))
    assert len(updates) == 3 * 4
    for requests in updates:
        parts = sorted((request.step, request.length, len(request.past_weights)) for request in requests)
        assert parts == [(0, 10, 0), (10, 10, 1), (20, 10, 2), (30, 8, 3)]
    assert len({request.key for requests in updates for request in requests}) == 4 + 11


def test_horizons_are_log_uniform_and_each_episode_runs_to_its_own():
    updates = updates_of(250, min_num_steps=10, num_steps=1000, unroll_length=300, episodes_per_update=4)
    steps = {}
    for request in (request for requests in updates for request in requests):
        steps[request.key, request.horizon] = steps.get((request.key, request.horizon), 0) + request.length
    assert all(horizon == taken for (_, horizon), taken in steps.items())
    quartiles = np.quantile(np.log10(list(steps.values())), [0, 0.25, 0.5, 0.75, 1])
    np.testing.assert_allclose(quartiles, [1, 1.5, 2, 2.5, 3], atol=0.08)


def test_nets_are_told_the_horizon_in_training_and_in_evaluations():
    settings = {"net": Clocked, "num_steps": 40, "num_epochs": 6, "evaluation_period": 1, "evaluation_epochs": 1}
    result = l2l.train(sloped(1.0), min_num_steps=20, **settings)
    horizons = {row["training_loss"] for row in result.history[1:]}
    assert (len(horizons) > 3, horizons <= set(range(20, 41))) == (True, True)
    assert {row["evaluation_loss"] for row in result.history} == {40}
    comparison = l2l.evaluate(sloped(1.0), result.optimizer, [], num_steps=3, num_epochs=1)
    assert comparison.to_dict()["optimizers"]["L2L"]["curve"] == [0, 3, 3]


def test_differences_are_clipped():
    def gradient(slope, **options):
        running = l2l.MetaOptimizer(net={"net": Drift}).meta_loss(
            sloped(slope), 1, seed=0, estimator="nres", particles=4000, sigma=1, **options
        )
        return float(tf.nest.flatten(running.gradients())[0])

    assert gradient(1e4) == pytest.approx(1e4, rel=0.1)
    assert gradient(1e4, clip_differences=3) == pytest.approx(3 / 2 * np.sqrt(2 / np.pi), rel=0.1)  # c·E|ε| / 2σ


@parameterized.expand([(False, -1), (True, 1)])
def test_scaled_differences_give_each_member_an_equal_say(is_scaled, direction):
    family = [sloped(1000.0), sloped(-1.0), sloped(-0.001)]
    optimizer = l2l.MetaOptimizer(net={"net": Drift})
    options = {"estimator": "nres", "particles": 100, "episodes_per_update": 3, "scale_differences": is_scaled}
    optimizer.meta_minimize(family, 1, learning_rate=0.1, seed=0, **options).step()
    assert tf.nest.flatten(optimizer.save()) == [pytest.approx(0.1 * direction)]


def test_the_history_has_each_member_s_loss_and_time(capsys):
    family = [lambda size=size: size + 0 * tf.Variable(1.0) for size in (1.0, 5.0, 9.0)]
    settings = {"nets": {"sgd": sgd(0.1)}, "estimator": "pes", "num_steps": 2, "evaluation_epochs": 1}
    result = l2l.train(family, evaluation_problem=family[1:], num_epochs=4, evaluation_period=3, **settings)
    _, first, last = result.history
    assert [first[f"members/{member}/loss"] for member in range(3)] == [1, 5, 9]
    assert [first[f"evaluation_members/{member}/loss"] for member in range(2)] == [5, 9]
    assert sum(first[f"members/{member}/time_share"] for member in range(3)) == pytest.approx(1)
    assert sorted(last[f"members/{member}/time_share"] for member in range(3)) == [0, 0, 1]
    assert capsys.readouterr().out.count("run uncompiled, since the run is short") == 3


def test_members_are_listed_by_number():
    family = {"family": {"name": "quadratic", "options": {"num_dims": {"grid_search": [2, 3]}}}}
    result = l2l.train(family, evaluation_problem="simple", num_epochs=1, num_steps=1, evaluation_epochs=1)
    listed = json.loads((result.path / "members.json").read_text())
    assert listed["members"] == ["quadratic(num_dims=2)", "quadratic(num_dims=3)"]
    assert listed["evaluation_members"] == ["simple()"]


def test_a_staggered_episode_that_diverges_leaves_the_others_to_train():
    family = [sloped(1.0), sloped(np.inf)]
    settings = {"net": Drift, "num_steps": 4, "unroll_length": 2, "num_epochs": 3, "evaluation_epochs": 1}
    result = l2l.train(family, evaluation_problem=family[0], stagger=True, episodes_per_update=2, **settings)
    _, row = result.history
    assert (row["diverged_episodes"] > 0, row["evaluation_loss"] < 0, row["members/1/loss"]) == (True, True, None)


def stored(name):
    """Goes on for two epochs from a stored run, and returns the weights, and those that its writer would reach."""
    folder = ROOT / "tests/reference/version-1" / name
    shutil.copytree(folder / "halfway", "run")
    arguments = json.loads((folder / "flags.json").read_text())
    done = run_l2l("train", *arguments, "--num_epochs=4", "--save_path=run", "--compile=always")
    assert "Resuming from epoch 2" in done.stdout, done.stderr
    return l2l.MetaOptimizer.load("run").save(), l2l.MetaOptimizer.load(folder / "end").save()


@parameterized.expand(["evolution", "staggered"])
def test_a_stored_run_goes_on_compiled_to_the_weights_that_it_would_have_reached(name):
    assert_close(*stored(name), 1e-3)


@parameterized.expand(
    [
        ({"min_num_steps": 101}, "min_num_steps: should be at most"),
        ({"stagger": True}, "stagger: needs episodes_per_update"),
        ({"stagger": True, "episodes_per_update": 2, "first_unroll_weight": 0.5}, "first_unroll_weight"),
        ({"clip_differences": 1}, "set the estimator to pes or nres"),
        ({"scale_differences": True}, "set the estimator to pes or nres"),
        ({"workers": 0}, "workers"),
        ({"workers": 4096, "episodes_per_update": 4096}, "can't fit in this machine"),
        ({"executor": "slurm"}, "executor"),
    ]
)
def test_mistakes(settings, message):
    with pytest.raises(l2l.UserError, match=message):
        l2l.train("simple", **settings)
    assert not contents(Path())


def test_a_task_s_most_steps_bound_its_episodes():
    settings = train_settings(
        {"min_num_steps": 10, "num_steps": 1000, "unroll_length": 1000, "episodes_per_update": 90}
    )
    episodes = ParallelEpisodes(settings, seed=0, most_steps=[5, 50, 1000])
    episodes.begin_epoch(0, {})
    short, middling, long = ([each.horizon for each in episodes.next_requests() if each.task == n] for n in range(3))
    assert set(short) == {5} and 10 <= min(middling) < 20 and 30 < max(middling) <= 50 and max(long) > 400
