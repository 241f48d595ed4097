"""The built-in suites, and the rivals' results that come with l2l. Nothing of l2l's runs on a held-out task."""

import math
from functools import cache
from pathlib import Path

import pytest
import torch
from parameterized import parameterized

import l2l
from l2l.benchmarking import candidates, protocol, stored
from problems.suites import SUITES, fine_tuning
from tests.helpers import ROOT, real_data

RIVALS = ("AdamW", "Muon", "AdamW+average")
RESULTS = {
    (result.key.task, result.optimizer): result
    for file in ROOT.glob("l2l/benchmarking/rivals/*.jsonl")
    for result in stored.read(file)
}
rival = cache(candidates.named_baseline)


@parameterized.expand(list(SUITES["quick"]))
def test_a_quick_task_needs_no_download_and_its_stored_rivals_are_not_stale(name):
    task = SUITES["quick"][name]
    probe = protocol.probe(protocol.built(task.problem))
    for label in RIVALS:
        assert stored.Key.of(name, task.steps, probe, rival(label)).matches(RESULTS[name, label].key)


def test_every_task_has_stored_rivals():
    assert {(name, label) for name in SUITES["development"] | SUITES["held-out"] for label in RIVALS} <= RESULTS.keys()


def test_pytorch_s_own_adamw_gives_a_stored_result():
    task = SUITES["quick"]["digits-short"]
    scores = RESULTS["digits-short", "AdamW"].scores

    def adamw(parameters, rate):
        optimizer = torch.optim.AdamW(parameters, rate, weight_decay=scores["weight_decay"])
        share = lambda step: (step + 1) / 5 if step < 5 else (1 + math.cos(math.pi * (step - 5) / 95)) / 2  # noqa: E731
        return optimizer, torch.optim.lr_scheduler.LambdaLR(optimizer, share)

    settings = {"optimizer": "it", "num_steps": 100, "num_epochs": 3, "learning_rate": scores["learning_rate"]}
    entry = l2l.evaluate(task.problem, baselines={"it": adamw}, **settings).optimizers["it"]
    assert entry["metrics"]["held_out_loss"] == pytest.approx(scores["test_loss"], rel=0.01)


def test_the_command_runs_only_the_users_optimizer():
    results = l2l.benchmark("general-2", tasks=["digits-short"])
    assert [result.optimizer for result in stored.read(Path("runs/benchmark/quick/results.jsonl"))] == ["general-2"]
    assert results.tasks["digits-short"]["Muon"] == RESULTS["digits-short", "Muon"].scores


def test_the_manual_has_the_stored_results():
    rows = [line.strip("| ").split(" | ") for line in (ROOT / "docs/results.md").read_text().splitlines()]
    cells = {row[0]: [cell.strip("*") for cell in row[3 : 3 + len(RIVALS)]] for row in rows}
    for name in SUITES["development"] | SUITES["held-out"]:
        scores = [RESULTS[name, label].scores for label in RIVALS]
        assert cells[name] == [f"{each['test_loss']:.4g}" for each in scores]


def test_the_held_out_suite_is_apart_and_has_short_and_long_runs():
    steps = [task.steps for task in SUITES["held-out"].values()]
    assert (len(steps) >= 16, steps.count(100), steps.count(10_000)) == (True, 2, 2)
    assert not SUITES["held-out"].keys() & SUITES["development"].keys()


@parameterized.expand([("terrain", None), ("mnist-mixer", "mnist"), ("plays-transformer", "shakespeare")])
def test_a_held_out_task_s_splits_share_no_example(name, data_set):
    with pytest.MonkeyPatch.context() as patch:
        if data_set:
            patch.setenv("L2L_DATA_DIR", str(real_data(data_set)))
        splits = SUITES["held-out"][name].problem.data()
    training, validation, test = ({row.numpy().tobytes() for row in split.inputs} for split in splits)
    assert len(training | validation | test) >= 0.999 * sum(
        len(split.inputs) for split in splits
    )  # A play repeats lines.


def test_an_adapter_starts_as_its_layer_and_has_a_low_rank():
    layer = torch.nn.Linear(20, 30).requires_grad_(False)
    adapted = fine_tuning.Adapted(layer, 20, 30)
    inputs = torch.eye(20)
    assert torch.equal(adapted(inputs), layer(inputs))
    torch.nn.init.normal_(adapted.up.weight)
    assert torch.linalg.matrix_rank(adapted(inputs) - layer(inputs), atol=1e-3) == 8
