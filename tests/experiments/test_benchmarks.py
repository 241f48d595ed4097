"""The benchmarks run, at a tiny size. No test looks at how long anything takes."""

import numpy as np
from parameterized import parameterized

import l2l
from experiments.benchmarks import (
    implementations,
    nets,
    particles,
    scaling,
    speed,
    sweeps,
    timing,
    torch_particles,
    workers,
    workloads,
)
from tests.experiments.scripts import run_main, table_rows
from tests.helpers import assert_close, python, sgd


def test_a_ratio_is_the_median_of_the_rounds():
    times = timing.take_turns({"a": iter([1, 2, 9]).__next__, "b": iter([1, 1, 3]).__next__}, rounds=3)
    assert timing.median_ratio(times, "a", "b") == 2


def test_a_rival_in_a_process_of_its_own():
    with timing.separate_processes(["text"]) as rivals:
        assert rivals["text"].start(bytes, "decode")[0] == ""
        assert rivals["text"].seconds("decode") > 0


def test_the_peers_give_l2l_s_meta_gradient(monkeypatch):
    for module in (workloads, implementations):
        monkeypatch.setattr(module, "UNROLL", 2)
        monkeypatch.setattr(module, "STEPS", 2, raising=False)
    work = speed.WORKLOADS["quadratic"]
    expected = implementations.L2l(work).gradients()
    for name, (_, make) in implementations.PEERS.items():
        assert_close(dict(enumerate(make(work).gradients())), dict(enumerate(expected)), speed.TOLERANCE, name)


def test_particles_in_l2l_and_in_jax(monkeypatch):
    monkeypatch.setattr(particles, "STEPS", 20)
    monkeypatch.setattr(particles, "PARTICLES", 2)
    in_l2l, in_jax = (particles.MAKERS[name]((4, 3)).episode() for name in ("uncompiled", "jax-vmap"))
    np.testing.assert_allclose(in_l2l.mean(), in_jax.mean(), rtol=particles.TOLERANCE)


def test_nets(monkeypatch, capsys):
    run_main(nets, monkeypatch, "--problem=simple", "--nets=RNNprop", "--rounds=1", UNROLL=2, UNROLLS=1)
    assert [row[:2] for row in table_rows(capsys.readouterr().out)] == [["RNNprop", "no"], ["RNNprop", "yes"]]


def test_scaling(monkeypatch, capsys):
    run_main(scaling, monkeypatch, "--episodes=1", "--coordinates=10", UNROLL=2, UNROLLS=1)
    assert [line.split(":")[0] for line in capsys.readouterr().out.splitlines()] == [
        "after 1 episodes",
        "10 coordinates",
    ]


@parameterized.expand(["torch", "optax", "keras-tensorflow"])
def test_steps(framework):
    """It needs a process of its own, to choose Keras's backend."""
    l2l.MetaOptimizer(net=sgd(0.1)).save("descent")
    program = (
        f"from experiments.benchmarks import steps; print(steps.measure({framework!r}, 'warm-up', 'descent', 1)[3])"
    )
    done = python("-c", program, KERAS_BACKEND="tensorflow")
    assert done.stdout.endswith("x\n"), done.stderr


def test_sweeps(capsys):
    sweeps.laziness(counts=(10,))
    sweeps.overhead(counts=(2,))
    assert "2 empty trials" in capsys.readouterr().out


def test_workers(monkeypatch):
    tiny = {"particles": 2, "compile": "never", "num_steps": 2, "episodes_per_update": 1}
    monkeypatch.setattr(workers, "SETTINGS", workers.SETTINGS | tiny)
    assert workers.training_seconds(tasks=1, updates=1, workers=None) > 0


def test_torch_particles(monkeypatch):
    monkeypatch.setattr(torch_particles, "STEPS", 2)
    assert torch_particles.measure("64-32-10", particles=2, rounds=1)[1] == "one after another"
