"""The forms of models, data, losses and metrics that `from_torch` takes, and its errors."""

import copy

import numpy as np
import pytest
import torch
from parameterized import parameterized
from torch import nn
from torch.nn import functional
from torch.utils import data

import l2l
import problems
from tests.helpers import sgd
from tests.pytorch.tasks import TEST, TRAINING, mlp, of_model, with_state

X, Y = TRAINING
DATASET = data.TensorDataset(X, Y)
LOSS = nn.CrossEntropyLoss()


class Dicts(data.Dataset):
    def __len__(self):
        return len(X)

    def __getitem__(self, row):
        return {"images": X[row], "labels": Y[row]}


class Stream(data.IterableDataset):
    def __iter__(self):
        return iter(DATASET)


class Named(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = mlp()

    def forward(self, images, offset=0):
        return self.body(images + offset)


class TakesTheBatch(Named):
    def forward(self, batch):
        return functional.cross_entropy(self.body(batch["images"]), batch["labels"])


def losses_of(problem, steps=3, rate=0.5, **options):
    return l2l.MetaOptimizer(net=sgd(rate)).meta_loss(problem, steps, seed=0, **options).update().losses.tolist()


@parameterized.expand(
    [
        (mlp, [X, Y], LOSS),
        (mlp, (X.double().numpy(), Y.int().numpy()), LOSS),
        (mlp, DATASET, LOSS),
        (mlp, list(DATASET), LOSS),
        (mlp, data.DataLoader(DATASET, 32, shuffle=True), LOSS),
        (mlp, Dicts(), LOSS),
        (Named, {"images": X, "labels": Y}, LOSS),
        (Named, Dicts(), lambda logits, batch: LOSS(logits, batch["labels"])),
        (Named, ({"images": X}, Y), LOSS),
        (Named, (X, torch.zeros(len(X), 1), Y), LOSS),
        (TakesTheBatch, Dicts(), None),
    ]
)
def test_every_form_of_the_same_data_gives_the_same_episode(model, form, loss):
    assert losses_of(problems.from_torch(model, form, loss)) == losses_of(problems.from_torch(mlp, (X, Y), LOSS))


def seen(form, **options):
    """The sorted labels of the batches of an episode on data whose labels are its rows' numbers."""
    batches = []

    def loss(outputs, rows):
        batches.append(sorted(rows.tolist()))
        return outputs.sum()

    losses_of(problems.from_torch(lambda: nn.Linear(1, 1), form, loss, **options), steps=40, rate=0.0)
    return batches


NUMBERED = data.TensorDataset(torch.zeros(20, 1), torch.arange(20))


@parameterized.expand(
    [
        (data.DataLoader(NUMBERED, 2, sampler=data.SubsetRandomSampler([3, 5, 7])), {3, 5, 7}, 2),
        (data.DataLoader(NUMBERED, 2, sampler=data.WeightedRandomSampler([0] * 18 + [1, 1], 50)), {18, 19}, 2),
        (data.Subset(data.Subset(NUMBERED, range(10, 20)), [0, 9]), {10, 19}, 2),
        (data.DataLoader(NUMBERED, batch_sampler=[[0, 1, 2], [7, 8, 9]]), {0, 1, 2, 7, 8, 9}, 3),
        (data.DataLoader(NUMBERED, 1, collate_fn=lambda items: data.default_collate(items * 2)), set(range(20)), 2),
    ]
)
def test_a_loader_s_sampler_and_collation_hold(form, rows, size):
    batches = seen(form)
    assert {row for batch in batches for row in batch} <= rows
    assert len({row for batch in batches for row in batch}) >= min(len(rows), 12)
    assert set(map(len, batches)) == {size}


def test_batch_sizes():
    assert set(map(len, seen(data.DataLoader(NUMBERED, 2), batch_size=5))) == {5}
    assert seen(NUMBERED)[-1] == list(range(20))
    assert np.mean(losses_of(problems.from_torch(mlp, Stream(), LOSS), steps=60)[-10:]) < 1


def test_augmentation_is_new_in_each_step_and_follows_the_seed():
    class Noisy(Dicts):
        def __len__(self):
            return 1

        def __getitem__(self, row):
            return X[0] + np.random.rand() + torch.rand([]), Y[0]

    first, second = (losses_of(problems.from_torch(mlp, Noisy(), LOSS), rate=0.0) for _ in range(2))
    assert (first, len(set(first))) == (second, 4)


def test_metrics_cover_all_of_the_test_data():
    from torchmetrics.classification import MulticlassF1Score

    torch.manual_seed(0)
    model = mlp()
    f1 = MulticlassF1Score(10)
    metrics = {"top": lambda logits, labels: logits.amax(1).mean(), "f1": f1, "right": "accuracy"}
    found = l2l.MetaOptimizer(net=sgd(0.0)).meta_loss(of_model(model, metrics=metrics), 1).metrics()
    logits = model(TEST[0]).detach()
    right = (logits.argmax(1) == TEST[1]).float().mean()
    expected = {"held_out_loss": LOSS(logits, TEST[1]), "top": logits.amax(1).mean(), "f1": f1(logits, TEST[1])}
    assert found == pytest.approx({name: float(value) for name, value in (expected | {"right": right}).items()})
    without_test_data = problems.from_torch(model, TRAINING, LOSS, TEST)
    assert list(l2l.MetaOptimizer(net=sgd(0.0)).meta_loss(without_test_data, 1).metrics()) == ["validation_loss"]


def test_lazy_layers_and_half_precision():
    assert losses_of(problems.from_torch(lambda: nn.LazyLinear(10), DATASET, LOSS), steps=40)[-1] < 1.5
    halves = problems.from_torch(lambda: mlp().bfloat16(), (X.bfloat16(), Y), LOSS)
    assert losses_of(halves) == pytest.approx(losses_of(problems.from_torch(mlp, DATASET, LOSS)), rel=0.03)


def test_a_hugging_face_model_is_fine_tuned():
    from transformers import BatchEncoding, GPT2Config, GPT2LMHeadModel

    torch.manual_seed(0)
    model = GPT2LMHeadModel(GPT2Config(vocab_size=8, n_positions=6, n_embd=8, n_layer=1, n_head=2)).eval()
    tokens = (torch.arange(8)[:, None] + torch.arange(6)) % 8
    batch = BatchEncoding({"input_ids": tokens, "attention_mask": torch.ones_like(tokens), "labels": tokens})
    problem = problems.from_torch(model, batch, None, batch, metrics={"right": "accuracy", "loss": LOSS})
    trained = l2l.train(problem, num_epochs=1, num_steps=40, particles=2, evaluation_epochs=1, progress=False)
    found = l2l.evaluate(problem, trained.path, [], num_steps=40, num_epochs=1).optimizers["L2L"]
    assert found["curve"][0] == pytest.approx(model(**batch).loss.item())
    assert found["metrics"]["loss"] == pytest.approx(found["metrics"]["validation_loss"])
    assert found["metrics"]["right"] > 0.9  # of the next tokens, none of which is the present one
    assert found["final_loss"] < 0.5 * found["curve"][0]


def test_a_body_that_the_function_reuses_is_left_as_it_was():
    body = with_state().eval()
    before = copy.deepcopy(body.state_dict())
    problem = of_model(lambda: nn.Sequential(body, nn.Linear(10, 10)))
    assert losses_of(problem) == losses_of(problem)
    torch.testing.assert_close(body.state_dict(), before, rtol=0, atol=0)
    assert not body.training


@parameterized.expand(
    [
        ({"model": 3}, "a PyTorch module, or a function"),
        ({"model": lambda: 3}, "should return a PyTorch module"),
        ({"model": nn.utils.weight_norm(nn.Linear(64, 10))}, "give a function that builds"),
        ({"model": mlp().requires_grad_(False)}, "no parameter to train"),
        ({"data": (X, Y[:5])}, "a row for each example"),
        ({"data": (X[:0], Y[:0])}, "is empty"),
        ({"data": (X[:2], np.array(["a", "b"]))}, "should hold numbers"),
        ({"data": iter(DATASET)}, "a Dataset or a DataLoader"),
        ({"validation_data": (X[:, :5], Y)}, r"validation_data.*\[128, 5\].*doesn't fit"),
        ({"loss": nn.CrossEntropyLoss}, r"such as `nn.CrossEntropyLoss\(\)`"),
        ({"loss": nn.CrossEntropyLoss(reduction="none")}, r"scalar tensor; got a tensor of shape \[32\]"),
        ({"loss": None}, "loss is None"),
        ({"metrics": ["acuracy"]}, '"accuracy" or a function'),
        ({"batch_size": 0}, "at least 1"),
    ]
)
def test_mistakes(changes, message):
    with pytest.raises(problems.ProblemError, match=message):
        problems.from_torch(**{"model": mlp, "data": (X, Y), "loss": LOSS} | changes)


@parameterized.expand([(mlp(),), (mlp,), (Named,), ([mlp()],), (DATASET,), ((X, Y),), (lambda: LOSS(mlp()(X), Y),)])
def test_what_is_no_problem_gets_an_error_that_names_the_way(wrong):
    for call in (l2l.train, l2l.evaluate):
        with pytest.raises(l2l.UserError, match=r"problems\.from_torch"):
            call(wrong)


@parameterized.expand(
    [
        (lambda problem: l2l.train(problem, recipe="original"), "estimator: only a TensorFlow problem"),
        (lambda problem: l2l.MetaOptimizer().meta_minimize(problem, 2), "estimator: only a TensorFlow problem"),
        (lambda problem: l2l.train([problem, "simple"]), "it has both"),
        (lambda problem: l2l.train(problem, target="validation"), "from_torch and from_keras with validation_data"),
        (lambda problem: l2l.evaluate(problem, baselines={"mine": lambda rate: 1}), "lambda parameters, rate"),
        (lambda problem: l2l.evaluate(problem, baselines={"mine": lambda p, rate: 1}), "return a PyTorch optimizer"),
        (lambda problem: l2l.evaluate(problem, net="tests.pytorch.test_problem:in_tensorflow.net"), "in TensorFlow"),
    ]
)
def test_mistakes_in_a_run(call, message):
    with pytest.raises(l2l.UserError, match=message):
        call(problems.from_torch(mlp, DATASET, LOSS))


class in_tensorflow:
    class net(l2l.nets.Net):
        def __call__(self, gradient, state, context=None):
            return -gradient, state


def test_data_that_ignores_the_seed_is_refused_where_episodes_are_paired():
    random = np.random.default_rng(0)
    problem = problems.from_torch(mlp, DATASET, lambda logits, labels: LOSS(logits, labels) * random.uniform(1, 2))
    with pytest.raises(l2l.UserError, match="follows the seed"):
        l2l.evaluate(problem, baselines=["Adam"])
