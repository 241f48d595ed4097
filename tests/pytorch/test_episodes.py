"""An episode on a PyTorch problem is what a user's own training loop would do."""

import copy

import numpy as np
import pytest
import torch
from parameterized import parameterized
from torch import nn
from torch.nn import functional

import l2l
import problems
from l2l.baselines.base import Tuning
from l2l.baselines.registry import BASELINES
from l2l.pytorch.task import TorchTask
from l2l.tasks.base import InnerOptimizer
from l2l.tasks.options import UnrollOptions
from tests.helpers import assert_close, sgd
from tests.pytorch.tasks import TEST, TRAINING, VALIDATION, mlp, of_model, with_state

STEPS = 6
SMALL = tuple(tensor[:20] for tensor in TRAINING)  # It fits in one batch.


class Tied(nn.Module):
    """It has a sparse table, a tied layer, a frozen one and an unused one."""

    def __init__(self, sparse=False):
        super().__init__()
        self.table = nn.Embedding(10, 6)
        self.pixels = nn.Embedding(17, 6, sparse=sparse)
        self.frozen = nn.Linear(6, 6).requires_grad_(False)
        self.hidden = nn.Linear(6, 6)
        self.unused = nn.Linear(6, 6) if sparse else None
        self.head = nn.Linear(6, 10, bias=False)
        self.head.weight = self.table.weight

    def forward(self, images):
        return self.head(self.hidden(self.frozen(self.pixels((16 * images).long()).mean(1)).tanh()))


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell = nn.GRU(16, 10, batch_first=True)

    def forward(self, images):
        return self.cell(images.reshape(-1, 4, 16))[1][0]


def convolutional():
    layers = [nn.Unflatten(1, (1, 8, 8)), nn.Conv2d(1, 3, 3, bias=False), nn.BatchNorm2d(3), nn.Tanh()]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(108, 10))


def by_hand(model, make, steps=STEPS):
    """Trains a copy on `SMALL`. Returns it, with its training losses and its validation losses."""
    model = copy.deepcopy(model)
    optimizer = make(model)
    losses, validation_losses = [], []
    for _ in range(steps):
        validation_losses.append(functional.cross_entropy(model.eval()(VALIDATION[0]), VALIDATION[1]).item())
        optimizer.zero_grad()
        loss = functional.cross_entropy(model.train()(SMALL[0]), SMALL[1])
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return model.eval(), losses, validation_losses


def whole(model, **options):
    loss = functional.cross_entropy
    return problems.from_torch(model, SMALL, loss, VALIDATION, test_data=TEST, validation_batch_size=400, **options)


def entry(problem, baseline, rate=0.01, **settings):
    settings = {"num_steps": STEPS, "num_epochs": 1, "learning_rate": rate} | settings
    return l2l.evaluate(problem, baselines={"it": baseline}, optimizer="it", **settings).optimizers["it"]


@parameterized.expand([(convolutional,), (lambda: Tied(sparse=True),), (lambda: mlp().double(),)])
def test_the_pretrained_optimizer_takes_torch_optimizer_s_steps_and_the_model_stays(build):
    torch.manual_seed(0)
    model = build()
    if next(model.parameters()).dtype == torch.float64:
        model.register_forward_pre_hook(lambda _, inputs: inputs[0].double())
    before = copy.deepcopy(model.state_dict())
    found = l2l.evaluate(
        whole(model, metrics=["accuracy"], feedback=False), baselines=[], num_steps=STEPS, num_epochs=1
    )
    found = found.optimizers["general-3"]
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    assert model.training

    end, losses, validation_losses = by_hand(model, lambda model: l2l.TorchOptimizer(model, steps=STEPS))
    assert found["training_curve"] == pytest.approx(losses, rel=1e-6)
    assert found["curve"] == pytest.approx(validation_losses, rel=1e-6)
    logits = end(TEST[0])
    expected = {
        "held_out_loss": functional.cross_entropy(logits, TEST[1]).item(),
        "accuracy": (logits.argmax(1) == TEST[1]).float().mean().item(),
    }
    assert found["metrics"] == pytest.approx(expected, rel=1e-5)


def warm_cosine(step):
    return 1.0 if step < 1 else (1 + np.cos(np.pi * (step - 1) / (STEPS - 1))) / 2


def scheduled_adamw(parameters, rate):
    optimizer = torch.optim.AdamW(parameters, rate)
    return optimizer, torch.optim.lr_scheduler.LambdaLR(optimizer, warm_cosine)


@parameterized.expand(
    [
        ("SGD", torch.optim.SGD),
        ("Adam", lambda parameters, rate: torch.optim.Adam(parameters, rate)),
        ("AdamW", scheduled_adamw),
        (lambda rate: l2l.nets.Sgd(rate), torch.optim.SGD),
    ]
)
def test_a_baseline_takes_pytorch_s_steps(ours, pytorch_s):
    problem = of_model(with_state)
    assert entry(problem, ours)["curve"] == pytest.approx(entry(problem, pytorch_s)["curve"], rel=1e-5)


@parameterized.expand(["Nesterov", "RMSprop", "Adam+decay", "Muon", "ScheduleFree", "Prodigy", "AdamW+average"])
def test_a_baseline_takes_the_steps_that_it_does_in_tensorflow(name):
    import tensorflow as tf

    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(64, 8), nn.Tanh(), nn.Linear(8, 10))
    starts = [parameter.detach().numpy().T for parameter in model.parameters()]

    def in_tensorflow():
        w, b, output_w, output_b = map(tf.Variable, starts)
        logits = tf.tanh(SMALL[0].numpy() @ w + b) @ output_w + output_b
        return tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(SMALL[1].numpy(), logits))

    settings = {"rate": 1.0 if name == "Prodigy" else 0.01, "target": "training", "num_steps": 20}
    found, expected = (entry(problem, name, **settings)["curve"] for problem in (whole(model), in_tensorflow))
    assert found == pytest.approx(expected, rel=1e-4)
    assert found[-1] < found[0]


@parameterized.expand([(name, build) for name in ("AdamW", "AdamW+average", "Muon") for build in (convolutional, Tied)])
def test_the_fused_baselines_take_their_rules_steps(name, build):
    """Under another id, a baseline runs as its rule."""
    torch.manual_seed(0)
    model = build(sparse=True) if build is Tied else build()
    task = TorchTask(of_model(model), key=0, validates=True)
    baseline = BASELINES[name](20)
    tuning = Tuning(rate=0.02, option=2.0)
    fused = baseline.optimizer(task, tuning)
    plain = InnerOptimizer(
        {f"plain {net_id}": net for net_id, net in fused.nets.items()},
        {f"plain {net_id}": names for net_id, names in fused.variables.items()},
    )
    weights = baseline.weights(tuning)
    ends = []
    for optimizer, prefix in ((fused, ""), (plain, "plain ")):
        loop = task.inner_loop(optimizer, UnrollOptions())
        episode, losses = loop.unroll({prefix + key: value for key, value in weights.items()}, loop.start(1, 20), 20)
        kind = type(episode.state.live.run.optimizer).__name__
        ends.append((kind, {"losses": np.array(losses), **loop.variables(episode)}))
    assert [kind for kind, _ in ends] == ["FusedAdamW", "NetOptimizer"]
    assert_close(ends[0][1], ends[1][1], 1e-3)


@parameterized.expand([("AdamW", with_state), ("AdamW+average", mlp)])
def test_checks_change_no_result_and_give_the_best(name, build):
    few = tuple(tensor[:40] for tensor in TRAINING)
    problem = problems.from_torch(build, few, nn.CrossEntropyLoss(), VALIDATION, test_data=TEST, batch_size=16)
    everywhere, at_checks = (entry(problem, name, 0.3, num_steps=60, checks=checks) for checks in (None, 2))
    assert (at_checks["final_loss"], at_checks["metrics"]) == (everywhere["final_loss"], everywhere["metrics"])
    measured = [0, *range(20, 30), *range(50, 60)]
    assert at_checks["curve"] == [loss if t in measured else None for t, loss in enumerate(everywhere["curve"])]

    halfway, end = (np.mean(everywhere["curve"][step - 10 : step]) for step in (30, 60))
    test_losses = everywhere["metric_curves"]["means"]["held_out_loss"][5::5]
    assert at_checks["metric_curves"]["means"]["held_out_loss"] == test_losses
    assert at_checks["best_check"]["metrics"]["held_out_loss"] == test_losses[int(end < halfway)]


def test_a_function_s_weight_decay_is_tuned_as_adamw_s_is():
    def adamw(parameters, rate, weight_decay):
        optimizer = torch.optim.AdamW(parameters, rate, weight_decay=weight_decay)
        return optimizer, torch.optim.lr_scheduler.LambdaLR(optimizer, warm_cosine)

    ones = torch.ones(1, 1)
    model = nn.Linear(1, 1, bias=False)
    nn.init.ones_(model.weight)
    only_decay_helps = problems.from_torch(model, (0 * ones, ones), nn.MSELoss(), (ones, 0 * ones))
    users, named = (entry(only_decay_helps, baseline, None, tuning_epochs=1) for baseline in (adamw, "AdamW"))
    assert (users["learning_rate"], users["weight_decay"]) == (named["learning_rate"], named["weight_decay"])
    assert users["learning_rate"] * users["weight_decay"] == pytest.approx(1, rel=0.16)


def test_averaged_adamw_is_scored_at_the_bias_corrected_average_of_adamw_s_weights():
    torch.manual_seed(0)
    model = mlp()
    found = entry(whole(model), "AdamW+average", num_steps=20)["metrics"]["held_out_loss"]
    optimizer = torch.optim.AdamW(model.parameters(), 0.01)
    history = []
    for _ in range(20):
        optimizer.zero_grad()
        functional.cross_entropy(model(SMALL[0]), SMALL[1]).backward()
        optimizer.step()
        history.append(nn.utils.parameters_to_vector(model.parameters()).detach().numpy())
    average = np.average(history, axis=0, weights=0.5 ** np.arange(20)[::-1])
    nn.utils.vector_to_parameters(torch.tensor(average, dtype=torch.float32), model.parameters())
    assert found == pytest.approx(functional.cross_entropy(model(TEST[0]), TEST[1]).item(), rel=1e-5)


def test_a_users_optimizer_is_the_one_in_a_plain_loop():
    torch.manual_seed(0)
    model = convolutional()
    _, losses, _ = by_hand(model, lambda model: torch.optim.Adamax(model.parameters(), 0.01))
    assert entry(whole(model), torch.optim.Adamax)["training_curve"] == pytest.approx(losses, rel=1e-6)
    assert entry(whole(mlp), torch.optim.LBFGS, rate=0.1, target="training")["curve"][-1] < 0.1


def test_muon_leaves_tables_and_outer_layers_to_adamw():
    def moved_as_adamw(model):
        first_steps = []
        for name in ("Muon", "AdamW"):
            traces = l2l.evaluate(whole(model), baselines={"Adam": name}, optimizer="Adam", traces=True, **settings)
            first_steps.append(
                {key: trace["step_size"][0] for key, trace in traces.optimizers["Adam"]["traces"].items()}
            )
        return [key for key in first_steps[0] if first_steps[0][key] == first_steps[1][key] and "bias" not in key]

    settings = {"num_steps": 1, "num_epochs": 1, "learning_rate": 0.01}
    assert moved_as_adamw(Tied()) == ["table.weight", "pixels.weight"]
    assert moved_as_adamw(convolutional().append(nn.Linear(10, 10))) == ["1.weight", "2.weight", "6.weight"]


def test_the_seed_fixes_the_start_the_batches_and_the_dropout_however_an_episode_is_cut():
    def running(seed):
        return l2l.pretrained("general-2").meta_loss(of_model(with_state), 6, seed=seed, target="validation")

    torch.manual_seed(5)
    expected_draw = torch.rand(3)
    torch.manual_seed(5)
    at_once, in_parts = running(0), running(0)
    end = at_once.update()
    in_parts.update(2)
    assert_close(in_parts.update(4).x, end.x, 0)
    assert in_parts.metrics() == at_once.metrics()
    at_once.reset()
    assert at_once.update().losses[0] != end.losses[0] != running(1).update().losses[0]
    assert torch.equal(torch.rand(3), expected_draw)


def test_a_frozen_batch_norm_in_evaluation_mode_keeps_its_statistics_and_dropout_is_turned_on():
    model = with_state().eval()
    model[1].requires_grad_(False)
    running = l2l.MetaOptimizer(net=sgd(0.0)).meta_loss(whole(model), 3, seed=0, target="validation")
    result = running.update()
    assert len(set(result.losses)) == 1
    assert len(set(result.training_losses)) == 4


def test_a_loss_that_raises_at_a_nan_counts_as_divergence():
    data = SMALL[0], (SMALL[1] > 4).float()[:, None]
    model = nn.Sequential(nn.Linear(64, 8), nn.Linear(8, 8), nn.Linear(8, 1), nn.Sigmoid())
    assert entry(problems.from_torch(model, data, nn.BCELoss()), "Adam", rate=1e30)["diverged"] == 1


PARTICLE_CASES = [(with_state, "general-2"), (convolutional, "mnist"), (Tied, "general-2")]


@parameterized.expand(PARTICLE_CASES)
def test_particles_run_together_and_give_what_they_give_in_turn(build, name):
    optimizer = l2l.pretrained(name)
    found = {}
    for choice in ("never", "auto"):
        options = {"estimator": "pes", "particles": 4, "sigma": 0.1, "target": "validation", "compile": choice}
        running = optimizer.meta_loss(of_model(build), 3, seed=0, **options)
        running.reset(horizon=9)
        running.update()
        gradients = running.gradients()["cw"]["linear"]["w"]
        result = running.update()
        found[running.path] = {"losses": result.losses, "x": result.x, **running.metrics()}, gradients
    assert list(found) == ['one after another, since compile is "never"', "batched"]
    in_turn, batched = found.values()
    assert_close(batched[0], in_turn[0], 1e-4)
    assert_close(batched[1], in_turn[1], 2e-2)  # A difference of close losses keeps few digits.


@parameterized.expand(
    [
        (Recurrent, "general-2", "vmap can't run"),
        (lambda: Tied(sparse=True), "general-2", "vmap can't run"),
        (lambda: mlp(2000), "general-2", "over"),
        (lambda: mlp(8), "general-3", "fused kernel"),
    ]
)
def test_other_particles_run_in_turn(build, name, reason):
    training = l2l.pretrained(name).meta_minimize(of_model(build), 2, estimator="nres", particles=2)
    assert np.isfinite(training.step().losses).all()
    assert reason in training.path


def test_evolution_strategies_estimate_the_gradient():
    class Descent(l2l.nets.Rule):
        def initial_weights(self):
            return {"rate": 0.25}

        def step(self, xp, weights, gradient, state, context):
            return -weights["rate"] * gradient, state

    model = nn.Linear(1, 1, bias=False)
    nn.init.ones_(model.weight)
    problem = problems.from_torch(model, (torch.ones(1, 1), torch.zeros(1, 1)), nn.MSELoss())
    options = {"estimator": "nres", "particles": 4000, "objective": "final", "seed": 0}
    gradients = l2l.MetaOptimizer(net={"net": Descent}).meta_loss(problem, 2, **options).gradients()
    assert gradients["net"]["net"]["rate"] == pytest.approx(-8 * 0.5**3, rel=0.1)  # The loss is (1 − 2·rate)⁴.
