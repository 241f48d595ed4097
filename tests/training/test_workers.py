"""One training in many processes: whatever happens to them, it ends with an unbroken run's bits."""

import json
import os
import signal
from contextlib import chdir
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import keras
import numpy as np
import psutil
import pytest
import tensorflow as tf

import l2l
import problems
from l2l import sweep
from tests.helpers import assert_close, contents, start_l2l, wait_until
from tests.sweep.test_survival import is_gone
from tests.training.held import epochs_done, hold_after, pids
from tests.workers.test_cluster import two_nodes

BROAD = {
    "problem": "tests.training.held:family",
    "net_options": {"layers": [], "scale": 0.1},
    "estimator": "pes",
    "particles": 2,
    "compile": "always",
    "episodes_per_update": 4,
    "stagger": True,
    "num_steps": 9,
    "min_num_steps": 5,
    "unroll_length": 2,
    "clip_differences": 0.05,
    "scale_differences": True,
    "num_epochs": 7,
    "evaluation_period": 1,
    "evaluation_epochs": 1,
}


SEED_WITH_THE_FIRST_TASK_FIRST = 0


def results(folder):
    """All but the shares of time."""
    rows = map(json.loads, Path(folder, "history.jsonl").read_text().splitlines())
    history = [{name: value for name, value in row.items() if "time" not in name} for row in rows]
    return history, contents(folder, "*.l2l"), contents(folder, "*.safetensors")


@cache
def unbroken():
    with TemporaryDirectory() as folder, chdir(folder):
        return results(l2l.train(**BROAD, progress=False).path)


@pytest.fixture
def start():
    """Starts the command, whose workers are held after two epochs."""
    drivers = []

    def start(*arguments):
        flags = [f"--{name}={json.dumps(value)}".replace('"', "") for name, value in BROAD.items() if value is not True]
        hold_after(2)
        drivers.append(start_l2l("train", *flags, "--stagger", "--scale_differences", "--save_path=run", *arguments))
        return drivers[0]

    yield start
    drivers[0].kill()


def test_a_worker_is_killed_and_then_the_driver_and_the_run_goes_on_with_fewer_workers(start):
    driver = start("--workers=2")
    expected = unbroken()
    os.kill(wait_until(lambda: pids("held"))[0], signal.SIGKILL)
    hold_after(4)
    wait_until(lambda: epochs_done() == 4)
    family = psutil.Process(driver.pid).children(recursive=True)
    driver.kill()
    assert "run compiled and batched" in driver.communicate()[0]
    wait_until(lambda: all(map(is_gone, family)), 10)

    Path("hold").unlink()
    earlier = set(pids("called"))
    l2l.train(**BROAD, save_path="run", workers=1)
    assert results("run") == expected
    (last_worker,) = set(pids("called")) - earlier - {os.getpid()}
    assert not psutil.pid_exists(last_worker)


def test_a_node_is_removed_in_the_middle_of_a_training(start):
    with two_nodes() as (cluster, node):
        driver = start("--address", cluster.address)
        expected = unbroken()
        wait_until(lambda: pids("held") or driver.poll())
        assert driver.poll() is None, driver.stdout.read()
        workers = [psutil.Process(pid) for pid in pids("called") if pid != driver.pid]
        assert len(workers) == 2
        cluster.remove_node(node, allow_graceful=False)
        wait_until(lambda: sum(map(is_gone, workers)) == 1)
        Path("hold").unlink()
        output = driver.communicate()[0]
        assert driver.returncode == 0, output
        wait_until(lambda: all(map(is_gone, workers)))
    assert results("run") == expected


def test_a_sweep_s_trial_backpropagates_in_a_worker_and_is_the_same_trial_without():
    def model():
        return keras.Sequential([keras.layers.Dense(2)])

    model()  # Keras now numbers its layers otherwise than in a new process.
    points = np.random.default_rng(0).normal(size=(16, 2))
    problem = problems.from_keras(model, (points, points), "mse")
    config = {"problem": sweep.literal(problem), "num_epochs": 2, "num_steps": 4, "unroll_length": 2}
    config |= {"evaluation_epochs": 1, "episodes_per_update": 2, "second_derivatives": True}
    (trial,) = sweep.run({"run": "train", "config": config | {"workers": 1}})
    alone = l2l.train(**config | {"problem": problem})
    assert_close(l2l.MetaOptimizer.load(trial.folder / "nets").save(), alone.optimizer.save(), 0)
    assert [own.folder for own in sweep.run({"run": "train", "config": config})] == [trial.folder]


def test_a_full_worker_is_replaced_and_one_whose_problem_differs_is_refused():
    def unseeded():
        goal = os.getpid() % 100 + os.getpid() / 1e7
        return lambda: tf.square(tf.Variable(0.0) - goal)

    settings = {"num_steps": 2, "num_epochs": 2, "evaluation_epochs": 1, "workers": 1, "worker_memory": 0.1}
    with pytest.warns(UserWarning, match="outgrew 0.1 GiB"), pytest.raises(l2l.UserError, match="other losses"):
        l2l.train(
            [problems.quadratic(1, 1), unseeded],
            evaluation_problem="simple",
            seed=SEED_WITH_THE_FIRST_TASK_FIRST,
            **settings,
        )


def test_a_problem_that_cannot_travel_is_refused():
    dataset = tf.data.Dataset.range(3)
    with pytest.raises(l2l.UserError, match="can't be sent to a worker"):
        l2l.train(lambda: tf.Variable(1.0) * tf.cast(dataset.cardinality(), tf.float32), workers=1)
