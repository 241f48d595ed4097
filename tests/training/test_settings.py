from pathlib import Path

import pytest
import tensorflow as tf
from parameterized import parameterized

import l2l
import problems
from l2l.specs.net_specs import new_optimizer
from l2l.specs.presets import PRESETS
from l2l.specs.problem_specs import factories_of, task_family
from l2l.specs.settings import train_settings
from l2l.training.trainer import Trainer
from tests.helpers import assert_close
from tests.problems.datasets import write_all


@parameterized.expand(list(PRESETS))
@pytest.mark.filterwarnings("error:.*have no net")
def test_every_preset_assigns_each_variable_once(name):
    write_all("data")
    settings = train_settings({"problem": name, "data_dir": "data"})
    optimizer, assignments = new_optimizer(settings)
    (task,) = task_family(name, settings).tasks
    optimizer.inner_optimizer([task], assignments)
    optimizer.save("nets")
    assigned = [
        name for file in Path("nets").iterdir() for name in l2l.checkpoint.net_file.read(file).description.variables
    ]
    assert sorted(assigned) == sorted(task.model.shapes)


@parameterized.expand(
    [
        ({"recipe": "original"}, {"cw": (22, 80)}),
        ({"net_options": {"layers": [3]}}, {"cw": (5, 12)}),
        ({"net_options": {"layers": [3], "preprocess_name": "tanh"}}, {"cw": (4, 12)}),
        ({"nets": {"cw": {"net_options": {"layers": [3]}}}}, {"cw": (5, 12)}),
        ({"nets": {"own": {"net": "CoordinateWiseDeepLSTM"}}, "recipe": "recommended"}, {"own": (21, 80)}),
        ({"net": "RNNprop", "net_options": {"input_size": 7}}, {"cw": (2, 7)}),
        ({"recipe": "recommended"}, {"cw": (14, 16)}),
    ]
)
def test_ways_to_set_nets(values, shapes):
    optimizer, _ = new_optimizer(train_settings({"problem": "digits", **values}))
    assert {key: net.weights[0].shape for key, net in optimizer.nets.items()} == shapes


def test_families():
    grid = {"name": {"grid_search": ["digits", "mnist"]}, "options": {"depth": {"grid_search": [1, 2]}}}
    drawn = {"name": "digits", "options": {"width": {"randint": [5, 500]}}}
    members = factories_of(
        {"family": ["simple", problems.simple(), grid, drawn], "size": 6, "rescale": [0.1, 10]}, "test"
    )
    assert len(members) == 1 + 1 + 4 + 6
    assert len({member.options["width"] for member in members[-6:]}) == 6
    assert {(member.rescale, member.options["mode"]) for member in members[2:]} == {((0.1, 10), "test")}


def test_a_family_s_entries_draw_apart():
    drawn = {"name": "digits", "options": {"width": {"randint": [5, 50_000]}}}
    assert len({member.options["width"] for member in factories_of({"family": [drawn, drawn], "size": 3}, None)}) == 6


@parameterized.expand([("log", 10.0), ("sum", 50.5)])
def test_the_log_objective_scores_a_family_by_its_geometric_mean(objective, expected):
    family = [lambda size=size: size + 0 * tf.Variable(1.0) for size in (1.0, 100.0)]
    values = {"problem": family, "objective": objective, "num_steps": 2, "evaluation_epochs": 2}
    assert Trainer(train_settings(values)).evaluate()["evaluation_loss"] == pytest.approx(expected)


def test_adapting_keeps_the_start_if_nothing_beats_it():
    values = {
        "recipe": "adapt",
        "problem": "digits",
        "num_steps": 100,
        "learning_rate": 100,
        "evaluation_epochs": 1,
    }
    trainer = Trainer(train_settings(values))
    trainer.run_epoch()
    row = trainer.evaluate()
    assert row["best_evaluation_loss"] < row["evaluation_loss"]
    trainer.save_best(Path("nets"))
    assert_close(l2l.MetaOptimizer.load("nets").save(), l2l.pretrained("general-3").save(), 0)


def test_the_horizon_grows_and_steps_are_never_rounded_down():
    count = tf.Variable(0, trainable=False)

    def problem():
        count.assign_add(1)
        return tf.square(tf.Variable(1.0))

    trainer = Trainer(
        train_settings({"problem": problem, "first_num_steps": 2, "num_steps": 18, "unroll_length": 5, "num_epochs": 4})
    )
    start, evaluations = count.numpy(), []
    for _ in range(4):
        trainer.run_epoch()
        evaluations.append(count.numpy() - start)
    assert evaluations == [2 + 1, 6 + 2, 18 + 4, 18 + 4]


def test_weights_are_chosen_on_the_held_out_problem():
    settings = {
        "problem": "simple",
        "evaluation_problem": lambda: 7 * tf.square(tf.Variable(1.0)),
        "evaluation_epochs": 1,
        "recipe": "original",
    }
    assert Trainer(train_settings(settings)).evaluate()["evaluation_loss"] == 7
