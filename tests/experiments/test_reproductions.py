"""The scripts that made the manual's results, each at a tiny size."""

from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

import l2l
from experiments import character_gpt, paper, search
from experiments.addition import diagonal, neural_gpu, padded
from experiments.pretrained import mnist_lstm, rounds
from problems.generated import families
from problems.suites import training
from tests.experiments.scripts import run_main, table_rows
from tests.helpers import ROOT

TINY = {"num_epochs": 1, "num_steps": 3, "evaluation_epochs": 1}


def test_the_paper_s_comparisons(monkeypatch, capsys):
    shared = paper.SHARED | {"num_epochs": 2, "baselines": ["Adam"], "learning_rate": 0.1}
    run_main(paper, monkeypatch, "--only", "quadratics", SHARED=shared)
    (row,) = table_rows(capsys.readouterr().out)
    cells = dict(zip(paper.COLUMNS, row[2:], strict=True))
    assert float(cells["LSTM"].split()[0]) < float(cells["Adam"].split()[0])
    assert Path("runs/paper/quadratics.png").is_file()


def test_the_character_gpt(monkeypatch, capsys):
    run_main(character_gpt, monkeypatch, "--text", ROOT / "README.md", STEPS=3, WARM_UP_STEPS=1, WIDTH=8, BLOCKS=1)
    assert "held out loss" in capsys.readouterr().out


def test_search(monkeypatch, capsys):
    def tiny_spec(vary, whole=search.spec):
        """It has the real config, which is checked here, and spares its workers the loading of TensorFlow."""
        config = whole(lambda values: values[0])["config"]
        assert len(l2l.train(**config | TINY, progress=False).history) == 2
        return {
            "run": lambda config: {"epoch": 1, "loss": config["x"]},
            "metric": "loss",
            "config": {"x": vary([1, 2])},
        }

    run_main(search, monkeypatch, spec=tiny_spec, SEEDS=[0], SEARCH=search.SEARCH | {"repeat": 6})
    assert table_rows(capsys.readouterr().out) == [
        ["grid", "2", "2", "1.000", "1"],
        ["search-tpe-0", "6", "6", "1.000", "1"],
    ]


def run_rounds(name):
    changes = TINY | {"min_num_steps": 2, "episodes_per_update": 1, "particles": 2, "evaluation_problem": None}
    spec = rounds.spec_of(name)
    spec["rounds"] = [spec["rounds"][0], spec["rounds"][-1]]
    return spec, rounds.train(spec, Path("runs"), problem=training.task(8, feedback_share=0), progress=False, **changes)


def test_general_2_s_rounds_go_on_from_one_another():
    _, weights = run_rounds("general-2")
    assert weights == Path("runs/round-2/last/cw.l2l")
    assert type(l2l.MetaOptimizer.load(weights.parent).nets["cw"]).__name__ == "HorizonMLP"


def test_general_3_s_last_round_changes_only_runs_without_feedback():
    spec, weights = run_rounds("general-3")
    places = "runs/round-2/last", "runs/with-offsets", "runs/without-feedback/last", weights
    second, start, third, final = (l2l.MetaOptimizer.load(place).save()["cw"]["linear"] for place in places)
    np.testing.assert_allclose(final["w"][:28] - second["w"][:28], spec["offsets"]["w"], atol=1e-6)
    np.testing.assert_allclose(final["b"] - second["b"], spec["offsets"]["b"], atol=1e-6)

    features = np.random.default_rng(0).uniform(-1, 1, 28)
    features[25] = 1  # There is no validation data.
    before, trained, found = (np.tile(features, 2) @ layer["w"] + layer["b"] for layer in (start, third, final))
    assert np.abs(trained - before).max() > 1e-3
    expected = before + (trained - before) * spec["without_feedback"]["kept_shares"]
    for feature, output, offset in spec["without_feedback"]["offsets"]:
        expected[output] += offset * features[feature]
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_general_2_s_tasks():
    options = rounds.spec_of("general-2")["rounds"][-1]["problem"]["options"]
    (problem,) = families.family(**options | {"count": 1})
    losses = l2l.pretrained("general-2").meta_loss(problem, 2, target="validation").update().losses
    assert np.isfinite(losses).all()


def test_the_mnist_lstm(monkeypatch, capsys):
    variant = mnist_lstm.VARIANTS["mnist-lstm"]._replace(
        problem={"name": "quadratic", "options": {"batch_size": 2}}, epochs=1
    )
    constants = {"VARIANTS": {"mnist-lstm": variant}, "FIRST_RUN": TINY, "SECOND_RUN": {"evaluation_epochs": 1}}
    run_main(mnist_lstm, monkeypatch, **constants)
    folder = capsys.readouterr().out.split()[-1].removesuffix(".")
    found, shipped = (
        optimizer.save()["cw"] for optimizer in (l2l.MetaOptimizer.load(folder), l2l.pretrained("mnist-lstm"))
    )
    assert found["lstm_1"]["w_gates"].shape == shipped["lstm_1"]["w_gates"].shape


def test_the_diagonal_neural_gpu(monkeypatch, capsys):
    constants = {"BINS": (5,), "TRAINED_BITS": 2, "CHOOSING_BITS": 2, "SCORED": {2: 4}}
    run_main(diagonal, monkeypatch, "--optimizers", "AdaMax", "--seeds", 0, "--steps", 2, **constants)
    run_main(padded, monkeypatch, "runs/addition/AdaMax-0.safetensors", STEPS=1, TRAINED_BITS=2, PADDED_LENGTH=7)
    first, second = (load_file(f"runs/addition/AdaMax-0{suffix}.safetensors") for suffix in ("", "-padded"))
    assert not np.array_equal(first["gates/w"], second["gates/w"])
    assert capsys.readouterr().out.count("2 bits, 4 of each") == 2


def test_the_first_neural_gpu(monkeypatch, capsys):
    constants = {"TRAINING_LENGTH": 5, "CHOOSING_BITS": 2, "STEPS_PER_ROUND": 1, "SCORED": {2: 4}}
    run_main(neural_gpu, monkeypatch, "--minutes", 1e-6, **constants)
    assert "step 1," in capsys.readouterr().out
