"""`l2l.evaluate`."""

import json
from pathlib import Path

import numpy as np
import pytest
import scipy.stats
import tensorflow as tf

import l2l
from tests.helpers import run_l2l, sgd


def descent(rate):
    return l2l.MetaOptimizer(net=sgd(rate))


def from_anywhere(metrics=False):
    x = tf.Variable(tf.random.uniform([], 1, 2), name="x")
    return {"held_out_loss": tf.abs(x)} if metrics else tf.square(x)


def test_it_equals_the_command_and_paths_have_labels():
    descent(0.1).save("rate=0.1")
    descent(0.2).save("faster")
    flags = ["--problem=quadratic", "--num_steps=3", "--num_epochs=2", "--baselines=sgd,Prodigy", "--learning_rate=0.1"]
    printed = run_l2l("evaluate", "--path=rate=0.1", "--path", "b=faster", "--path=c=rate=0.1", "--json", *flags).stdout
    optimizers = {"L2L": "rate=0.1", "b": descent(0.2), "c": Path("rate=0.1")}
    comparison = l2l.evaluate("quadratic", optimizers, ["SGD", "Prodigy"], num_steps=3, num_epochs=2, learning_rate=0.1)
    assert comparison.to_dict() == json.loads(printed)
    recorded = json.loads(printed)
    assert (recorded["problem"], recorded["seed"], recorded["settings"]["num_steps"]) == ("quadratic", 0, 3)
    assert list(comparison.optimizers) == ["L2L", "b", "c", "SGD", "Prodigy"]
    assert comparison.optimizers["c"]["episodes"] == comparison.optimizers["SGD"]["episodes"]


def test_episodes_are_paired_against_the_best_baseline():
    baselines = {"slow": lambda rate: l2l.nets.Sgd(rate / 10), "plain": "SGD"}
    optimizers = {"fast": descent(0.25), "still": descent(0)}
    comparison = l2l.evaluate(from_anywhere, optimizers, baselines, learning_rate=0.05, num_steps=30, num_epochs=6)
    entries = comparison.optimizers
    starts = np.array([episode["metrics"]["held_out_loss"] for episode in entries["still"]["episodes"]])
    fast, plain = (np.mean(factor ** (2 * np.arange(20, 30))) * starts**2 for factor in (0.5, 0.9))
    assert [episode["final_loss"] for episode in entries["plain"]["episodes"]] == pytest.approx(plain, rel=1e-4)

    low, high = scipy.stats.ttest_rel(fast, plain).confidence_interval()
    against = entries["fast"]["against"]
    expected = {"mean": np.mean(fast - plain), "low": low, "high": high}
    assert (against["baseline"], against["differences"]["final_loss"]) == ("plain", pytest.approx(expected, rel=1e-4))
    low, high = scipy.stats.ttest_rel(fast, starts**2).confidence_interval()
    expected = {"mean": np.mean(fast - starts**2), "low": low, "high": high}
    assert comparison.difference("fast", "still")["final_loss"] == pytest.approx(expected, rel=1e-4)
    frame = comparison.to_dataframe().set_index("optimizer")
    assert frame.loc["plain", "final_loss"] == pytest.approx(plain.mean(), rel=1e-4)
    assert frame.loc["still", "held_out_loss_error"] == pytest.approx(scipy.stats.sem(starts), rel=1e-4)
    assert frame.loc["fast", "final_loss_difference"] == pytest.approx(np.mean(fast - plain), rel=1e-4)
    # The mean of 0.25ᵗ over ten steps from t = 3 is 0.0021, and from t = 2 it is 0.0083. The goal is 0.0068.
    assert [entries[label]["against"]["steps_to_reach"] for label in ("fast", "plain", "still")] == [13, 30, None]

    curves = entries["plain"]["metric_curves"]
    expected_curve = starts[:5].mean() * 0.9 ** np.arange(0, 31, 3)
    assert curves["means"]["held_out_loss"] == pytest.approx(expected_curve, rel=1e-4)
    assert all(words in str(comparison) for words in ("Against plain", "never", "ms per step", "held out loss"))
    assert all(seconds > 0 for seconds in comparison.seconds_per_step.values())


def test_the_command_takes_differences_from_any_optimizer_and_writes_its_tables():
    descent(0.25).save("a")
    descent(0).save("b")
    flags = ["--problem=simple", "--path=a_1=a", "--path=b=b", "--optimizer=a_1,b", "--num_steps=2", "--num_epochs=2"]
    assert 'unknown optimizer "c"' in run_l2l("evaluate", *flags, "--against=c").stderr
    assert run_l2l("evaluate", *flags, "--against=b", "--markdown=out/a.md", "--latex=a.tex").returncode == 0
    # The losses are 1 and 0.25, against 1 and 1.
    assert "| against b |" in Path("out/a.md").read_text()
    assert r"| a\_1 | -0.375 \[-0.375, -0.375\] |" in Path("out/a.md").read_text()
    assert r"a\_1 & 0.625 $\pm$ 0 & 1.25 $\pm$ 0 & 0 &  \\" in Path("a.tex").read_text()


def test_baselines_are_tuned_on_the_target():
    def apart(validation):
        return tf.square(tf.Variable(0.0) - (0.1 if validation else 1.0))

    rates = [
        l2l.evaluate(apart, baselines=["SGD"], target=target, num_steps=2, num_epochs=1).optimizers["SGD"][
            "learning_rate"
        ]
        for target in ("training", "validation")
    ]
    assert rates == pytest.approx([0.5, 0.05], rel=0.16)


def test_traces():
    def problem():
        return tf.reduce_sum(tf.square(tf.Variable([3.0, 4.0], name="x")))

    comparison = l2l.evaluate(problem, descent(0.25), [], traces=True, learning_rate=0.5, num_steps=2, num_epochs=1)
    learned, adam = (comparison.optimizers[label]["traces"]["x"] for label in ("L2L", "Adam"))
    size = 5 / 2**0.5
    assert learned["weight_size"] == pytest.approx([size, size / 2])
    assert learned["step_size"] == pytest.approx([size / 2, size / 4])
    assert learned["cosine"] == pytest.approx([-1, -1])
    assert (adam["step_size"][0], adam["cosine"][0]) == pytest.approx((0.5, -7 / 5 / 2**0.5), rel=1e-4)
    sizes, cosines = comparison.plot_traces("traces.svg").axes
    assert (len(sizes.lines), len(cosines.lines), "<svg" in Path("traces.svg").read_text()) == (4, 2, True)


def test_runs_that_blow_up_leave_the_plot_readable():
    optimizers = {"huge": descent(2), "$not finite": descent(1e9), "_good": descent(0.1)}
    comparison = l2l.evaluate(from_anywhere, optimizers, [], num_steps=15, num_epochs=3)
    assert [episode["diverged"] for episode in comparison.optimizers["$not finite"]["episodes"]] == [True] * 3
    assert comparison.optimizers["huge"]["curve"][-1] > 1e12
    figure = comparison.plot("curves.png")
    assert [axes.get_ylabel() for axes in figure.axes] == ["training loss", "held out loss"]
    assert all(axes.get_ylim()[1] < 20 and axes.collections for axes in figure.axes)
    assert figure.legends[0].texts[-1].get_text() == "_good"
    assert Path("curves.png").read_bytes() == figure._repr_png_()
    with pytest.raises(l2l.UserError, match="traces=True"):
        comparison.plot_traces()


def test_checks_give_the_results_of_stopping_early():
    def overfitting(validation, metrics=False):
        x = tf.Variable(1.0)
        return {"held_out_loss": tf.identity(x)} if metrics else tf.square(x - (0.9**35 if validation else 0))

    comparison = l2l.evaluate(overfitting, descent(0.05), [], num_steps=80, num_epochs=2, checks=4)
    found = comparison.optimizers["L2L"]
    assert [check["step"] for check in found["best_check"]["episodes"]] == [40, 40]
    assert found["best_check"]["metrics"]["held_out_loss"] == pytest.approx(0.9**40, rel=1e-4)
    assert found["metrics"]["held_out_loss"] == pytest.approx(0.9**80, rel=1e-4)
    assert "at the best check" in str(comparison)
    assert len(comparison.plot().axes) == 3
