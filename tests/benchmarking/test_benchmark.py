"""`l2l.benchmark` and `l2l benchmark`, with real workers."""

import json
import math
import os
import re
import shutil
import signal
import time
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from parameterized import parameterized
from torch import nn

import l2l
import problems
from l2l.baselines import adamw, tuning
from l2l.benchmarking import candidates, protocol, stored
from l2l.benchmarking.report import BenchmarkResults
from problems.suites import Task
from tests.helpers import ROOT, run_l2l, sgd, start_l2l, wait_until
from tests.pytorch.tasks import TEST, TRAINING, VALIDATION, mlp

STEPS = 100
MINE = """
import os, pathlib, sys, time
import torch
import problems
from problems.suites import Task

def line():
    model = torch.nn.Linear(1, 1, bias=False)
    torch.nn.init.ones_(model.weight)
    data = torch.ones(1, 1), torch.zeros(1, 1)
    assert "tensorflow" not in sys.modules
    return problems.from_torch(model, data, torch.nn.MSELoss(), data, test_data=data)

def descent(parameters, rate):
    return torch.optim.SGD(parameters, rate)

def held(parameters, rate):
    while pathlib.Path("hold").exists():
        pathlib.Path("holding").touch()
        time.sleep(0.05)
    return torch.optim.SGD(parameters, rate / 2)

SUITE = {"line": Task(line, 3)}
"""


def overfitting():
    """Training takes a weight from 1 to 0. The validation loss is least at 0.9²⁵, and the test loss is the square."""
    model = nn.Linear(1, 1, bias=False)
    nn.init.ones_(model.weight)
    one = torch.ones(1, 1)
    return problems.from_torch(model, (one, 0 * one), nn.MSELoss(), (one, 0.9**25 * one), test_data=(one, 0 * one))


def digits(model=mlp, training=TRAINING, test=TEST, loss=None, **options):
    return problems.from_torch(model, training, loss or nn.CrossEntropyLoss(), VALIDATION, test_data=test, **options)


def lines_of(folder):
    return [json.loads(line) for line in Path(folder, "results.jsonl").read_text().splitlines()]


def test_the_scores_are_the_final_test_loss_and_the_best_check_s_and_those_of_evaluate():
    suite = {"overfitting": Task(overfitting, STEPS), "digits": Task(digits, 10)}
    optimizers = {"descent": l2l.MetaOptimizer(net=sgd(0.05)), "Adamax": torch.optim.Adamax}
    results = l2l.benchmark(optimizers, suite, rivals="SGD", workers=2)
    found = results.tasks["overfitting"]["descent"]
    assert found["test_loss"] == pytest.approx(0.9 ** (2 * STEPS), rel=1e-4)
    assert found["test_loss_at_best_check"] == pytest.approx(0.9 ** (2 * 30), rel=1e-4)

    baselines = {"Adamax": torch.optim.Adamax, "SGD": "SGD"}
    entries = l2l.evaluate(digits(), optimizers["descent"], baselines, num_steps=10, num_epochs=3, tuning_epochs=1)
    for label, entry in zip(results.tasks["digits"], entries.optimizers.values(), strict=True):
        scores = results.tasks["digits"][label]
        assert scores["test_loss"] == pytest.approx(entry["metrics"]["held_out_loss"], rel=1e-5)
        assert scores.get("learning_rate") == entry.get("learning_rate")
    assert len(lines_of("runs/benchmark/custom")) == 2 * 3


def test_a_killed_command_resumes_and_edited_code_runs_again():
    Path("mine.py").write_text(MINE)
    Path("hold").touch()
    command = ["benchmark", "mine:descent", "mine:held", "--suite=mine:SUITE", "--rivals=", "--learning_rate=0.25"]
    command += ["--workers=1", "--save_path=b", "--json"]
    process = start_l2l(*command)
    wait_until(Path("holding").exists)
    os.kill(process.pid, signal.SIGKILL)
    process.communicate()
    assert [line["optimizer"] for line in lines_of("b")] == ["mine:descent"]

    Path("hold").unlink()
    Path("mine.py").write_text(MINE.replace("rate / 2", "rate / 4"))
    *progress, printed = start_l2l(*command).communicate()[0].splitlines()
    assert progress[1].startswith("1 of 2 results are stored") and progress[2].endswith(" left")
    losses = [scores["test_loss"] for scores in json.loads(printed)["tasks"]["line"].values()]
    assert losses == pytest.approx([0.5**6, 0.875**6])


def key_of(build=digits, steps=10, optimizer="AdamW", rate=None):
    (candidate,) = candidates.candidates_of(optimizer, rate).values()
    return stored.Key.of("task", steps, protocol.probe(protocol.built(build)), candidate)


def with_dropout(rate):
    return nn.Sequential(nn.Dropout(rate), mlp())


@parameterized.expand(
    [
        ({}, {"steps": 11}),
        ({}, {"rate": 0.1}),
        ({}, {"optimizer": "Muon"}),
        ({}, {"build": partial(digits, batch_size=33)}),
        ({}, {"build": partial(digits, validation_batch_size=64)}),
        ({}, {"build": partial(digits, partial(mlp, 17))}),
        ({}, {"build": partial(digits, training=[part[:-1] for part in TRAINING])}),
        ({}, {"build": partial(digits, test=[part[:300] for part in TEST])}),
        ({}, {"build": partial(digits, loss=nn.CrossEntropyLoss(label_smoothing=0.01))}),
        (
            {"build": partial(digits, partial(with_dropout, 0.1))},
            {"build": partial(digits, partial(with_dropout, 0.2))},
        ),
        ({"optimizer": "general-2"}, {"optimizer": "HorizonMLP"}),
        ({"optimizer": lambda p, r: torch.optim.SGD(p, r)}, {"optimizer": lambda p, r: torch.optim.SGD(p, r, 0.9)}),
    ]
)
def test_a_result_is_not_taken_for_another_task_s_or_optimizer_s(before, after):
    assert key_of(**before).matches(key_of(**before))
    assert not key_of(**before).matches(key_of(**after))


@parameterized.expand(
    [
        (adamw, "_WARM_UP_SHARE", 0.1),
        (adamw.AdamW, "options", (0.01, 0.1)),
        (tuning, "_FINEST_GAP", 0.1),
        (protocol, "SETTINGS", protocol.SETTINGS | {"tuning_epochs": 2}),
    ]
)
def test_a_result_is_not_taken_for_another_protocol_s(place, name, value):
    before = key_of()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(place, name, value)
        assert not before.matches(key_of())


def test_a_file_of_version_1_opens():
    shutil.copy(ROOT / "tests/reference/benchmark-1.jsonl", "results.jsonl")
    (line,) = lines_of(".")
    result = stored.Store(Path()).find(stored.Key(line["task"], line["digest"], line["probe"]))
    assert (result.optimizer, result.scores) == ("general-2", line["scores"])


@parameterized.expand([('{"format_version": 1', "line 1 of .* is damaged"), ('{"format_version": 2}', "newer l2l")])
def test_a_file_that_cannot_be_read_is_named_and_kept(content, message):
    Path("results.jsonl").write_text(content)
    with pytest.raises(l2l.UserError, match=message):
        l2l.benchmark([], rivals="SGD", save_path=".")
    assert Path("results.jsonl").read_text() == content


def test_the_summary():
    def scores(*losses):
        return {
            label: {"test_loss": loss, "test_loss_at_best_check": loss and min(loss, 1.0)}
            for label, loss in zip(["[red]$mine", "AdamW"], losses, strict=True)
        }

    tasks = {"a": scores(1.004, 1.0), "b": scores(3.0, 1.0), "c": scores(-3.0, -2.0), "d": scores(None, 1.0)}
    results = BenchmarkResults("custom", tasks, ["AdamW"], dict.fromkeys(tasks, 1000))
    assert results.ratios("[red]$mine", "AdamW") == pytest.approx({"a": 1.004, "b": 3, "c": 0.5, "d": math.inf})
    assert results.to_dict()["against"]["[red]$mine"]["AdamW"] == {
        "test_loss": {"level_or_lower": 2, "median_ratio": pytest.approx(2.002), "worst_ratio": None},
        "test_loss_at_best_check": {"level_or_lower": 3, "median_ratio": 1.0, "worst_ratio": None},
    }
    assert all(words in str(results) for words in ("[red]$mine", "3 (1)", "diverged", "2 (3) of 4"))
    (axes,) = results.plot("ratios.png").axes
    np.testing.assert_allclose(axes.collections[0].get_offsets()[:, 0], [4, 3, 1.004, 0.5])


@parameterized.expand(
    [
        (["general2"], 'unknown optimizer or folder "general2"; did you mean "general-2"'),
        (["runs/none"], "runs/none does not exist"),
        (["general-2", "--suite=heldout"], 'suite: unknown suite "heldout"; did you mean "held-out"'),
        (["general-2", "--suite=math:pi"], "suite: should map names to"),
        (["general-2", "--tasks=cancr"], 'tasks: unknown task "cancr"; did you mean "cancer"'),
        (["general-2", "--rivals=Adm"], 'rivals: unknown baseline "Adm"'),
        (["general-2", "--workers=0"], "workers: should be greater than 0"),
        (["general-2", "--plot=plot.xyz"], "cannot write a plot as .xyz"),
        (["AdamW", "--rivals=AdamW", "--learning_rate=0.1"], "label of a rival too"),
        (["general-2", "--suite=development", "--tasks=fashion-vit", "--rivals="], "fashion-vit: .*no data does not"),
    ]
)
def test_mistakes(arguments, message):
    done = run_l2l("benchmark", *arguments)
    assert done.returncode == 2
    assert re.search(message, done.stderr), done.stderr


@parameterized.expand(
    [
        (mlp, "isn't a problem"),
        (lambda: problems.from_torch(mlp, TRAINING, nn.CrossEntropyLoss(), VALIDATION), "needs test data"),
        (lambda: problems.from_torch(mlp, TRAINING, nn.CrossEntropyLoss(), test_data=TEST), "validation_data"),
        (lambda: [digits(), digits()], "family"),
    ]
)
def test_a_task_that_cannot_be_scored(build, message):
    with pytest.raises(l2l.UserError, match=message):
        protocol.probe(protocol.built(build))


class Informed(l2l.nets.Rule):
    """Its first step goes to 0.5 with validation feedback, and to 0.25 without. Each step takes 5 ms."""

    def initial_state(self, xp, value):
        return xp.zeros_like(value)

    def review(self, xp, weights, gradient, state, context):
        return xp.zeros_like(state) + (0.25 if context.validation is None else 0.5)

    def step(self, xp, weights, gradient, state, context):
        end = time.process_time() + 0.005
        while time.process_time() < end:
            pass
        return state - context.value, state


def test_feedback_can_be_withheld_and_a_slow_optimizer_gets_fewer_steps_in_equal_time():
    usual = candidates.candidates_of(l2l.MetaOptimizer(net={"net": Informed}), None)["L2L"]
    problem = overfitting()
    conditions = [protocol.Conditions(), protocol.Conditions(feedback=False, equal_time=True)]
    first, second = (protocol.scores_under(each, problem, 20, usual.arguments()) for each in conditions)
    assert (first["test_loss"], second["test_loss"]) == (0.25, 0.0625)
    assert "steps" not in first and second["steps"] < 20 and problem.gives_feedback
    assert len({usual.under(each).digest for each in conditions}) == 2


def test_the_profile_and_the_exports():
    losses = {"a": {"mine": 1.0, "AdamW": 2.0}, "b": {"mine": 3.0, "AdamW": 2.0}, "c": {"mine": None, "AdamW": 1.0}}
    tasks = {
        task: {label: dict.fromkeys(["test_loss", "test_loss_at_best_check"], loss) for label, loss in row.items()}
        for task, row in losses.items()
    }
    results = BenchmarkResults("mine", tasks, ["AdamW"], dict.fromkeys(tasks, 100))
    assert results.profile() == {"mine": [1, 1.5, math.inf], "AdamW": [1, 1, 2]}
    mine, _ = results.plot_profile("profile.png").axes[0].lines
    assert mine.get_xydata() == pytest.approx(np.array([[0, 1 / 3], [0.5, 2 / 3], [2, 2 / 3]]))
    frame = results.to_dataframe().pivot(index="task", columns="optimizer", values="test_loss")
    assert frame.fillna(-1).to_numpy().tolist() == [[2, 1], [2, 3], [1, -1]]
    assert "| c | 100 | diverged | 1 (1) |" in results.to_markdown()
    assert results.to_latex().count(r"\begin{tabular}") == 2
