"""The family of PyTorch tasks that `general-3` was meta-trained on. A task's number fixes its data, model and sizes."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from problems.pytorch import from_torch
from problems.suites import fine_tuning, models, text, training_data
from problems.suites.task import Split, cross_entropy, tensor_of

Choice = TypeVar("Choice")

_FEEDBACK_SHARE = 0.85  # of the tasks
_KERAS_START_SHARE = 0.35
_ALL_DATA_SHARE = 0.4  # The others train on a part, down to `_FEWEST_EXAMPLES`.
_FEWEST_EXAMPLES = 300
_MOST_VALIDATION_EXAMPLES = 2000
_MOST_NOISY_TARGETS = 3
_ACTIVATIONS = (nn.ReLU, nn.ReLU, nn.ReLU, nn.GELU, nn.SiLU, nn.Tanh)


class Draws:
    """The random choices of one task."""

    def __init__(self, number: int) -> None:
        self.random = np.random.default_rng(number)

    def one_of(self, *choices: Choice) -> Choice:
        """Draws one of some choices."""
        return choices[self.random.integers(len(choices))]

    def chance(self, share: float) -> bool:
        """Draws True this share of the time."""
        return self.random.random() < share

    def between(self, least: float, most: float) -> float:
        """Draws a number whose log is uniform."""
        return least * (most / least) ** self.random.random()


class Recipe(NamedTuple):
    """A task before its data is split."""

    examples: Split
    model: Callable[[], nn.Module]
    batch_size: int
    most_steps: int  # so that an episode takes a few seconds
    validation_batch_size: int = 2000
    is_pretrained: bool = False


def _dense_model(draws: Draws, inputs: int, outputs: int) -> tuple[Callable[[], nn.Module], int]:
    """Draws an MLP, and the most steps that it may take."""
    width = draws.one_of(16, 32, 48, 64, 64, 96, 128, 192)
    if draws.chance(0.15):
        return lambda: nn.Sequential(nn.Flatten(), models.residual_mlp(inputs, outputs, min(width, 96))), 1500
    hidden = [width] * draws.one_of(1, 2, 2, 2, 3, 4)
    activation = draws.one_of(*_ACTIVATIONS)
    weights = width * (inputs + outputs + sum(hidden[1:]))
    most_steps = 10_000 if weights < 15_000 else 4000 if weights < 40_000 else 1500
    return partial(models.mlp, inputs, *hidden, outputs, activation=activation), most_steps


def _with_dense_model(draws: Draws, examples: Split, batch_sizes: Sequence[int] = (16, 32, 64, 64, 128, 256)) -> Recipe:
    model, most_steps = _dense_model(draws, examples.inputs[0].numel(), _outputs_for(examples.targets))
    return Recipe(examples, model, draws.one_of(*batch_sizes), most_steps)


def _outputs_for(targets: torch.Tensor) -> int:
    return targets.shape[-1] if targets.is_floating_point() else int(targets.max()) + 1


def _class_table(draws: Draws) -> Recipe:
    name = draws.one_of(*training_data.CLASS_TABLES, *training_data.MLBENCH_TABLES, *training_data.MLBENCH_TABLES)
    return _with_dense_model(draws, training_data.table(name))


def _number_table(draws: Draws) -> Recipe:
    inputs, targets = training_data.table(draws.one_of(*training_data.NUMBER_TABLES))
    if draws.chance(0.5):  # as in their own units
        targets = draws.between(0.3, 50) * (targets + draws.between(0.5, 8))
    if draws.chance(0.1):
        inputs = inputs * tensor_of(np.exp(draws.random.normal(1, 1.5, inputs.shape[1])))
    return _with_dense_model(draws, Split(inputs, targets))


def _function(draws: Draws) -> Recipe:
    """A sum of waves whose amplitudes fall with their frequencies, with little noise or none."""
    random = draws.random
    inputs = random.uniform(-1, 1, (30_000, draws.one_of(2, 2, 3, 4, 8, 16)))
    frequencies = np.geomspace(1, draws.between(2, 40), 32)
    directions = random.normal(size=(inputs.shape[1], 32)) / math.sqrt(inputs.shape[1])
    waves = np.sin(inputs @ directions * frequencies + random.uniform(0, math.tau, 32)) / frequencies
    targets = waves @ random.normal(size=(32, draws.one_of(1, 1, 3)))
    targets = targets / targets.std() + random.normal(0, draws.one_of(0, 0, 0, 0.1, 0.4), targets.shape)
    return _with_dense_model(draws, Split(tensor_of(inputs), tensor_of(targets)), (64, 128, 256))


def _ratings(draws: Draws) -> Recipe:
    """Noisy entries of a matrix of low rank, with biases, in which some rows and columns are far more common."""
    random = draws.random
    users, items = (int(draws.between(300, 6000)) for _ in range(2))
    count = int(draws.between(30_000, 120_000))

    def ids(total: int) -> np.ndarray:
        shares = 1 / (np.arange(total) + 20) ** draws.one_of(0.0, 0.7, 1.0, 1.3)
        return random.choice(total, count, p=shares / shares.sum())

    pairs = np.stack([ids(users), users + ids(items)], axis=1)
    rank = draws.one_of(2, 4, 8, 16)
    tastes = random.normal(0, draws.between(0.5, 1) / rank**0.25, (users + items, rank))
    has_biases = draws.chance(0.6)
    biases = random.normal(0, 0.4 * has_biases, users + items)
    scores = tastes[pairs].prod(axis=1).sum(axis=1) + biases[pairs].sum(axis=1)
    examples = Split(tensor_of(pairs), tensor_of(scores + random.normal(0, draws.between(0.2, 1), count)))
    return Recipe(examples, partial(models.Factorization, users + items, has_biases), draws.one_of(128, 256, 512), 6000)


def _id_table(draws: Draws) -> Recipe:
    ids, quantiles = training_data.id_table(draws.one_of(*training_data.ID_TABLES))
    classes = draws.one_of(0, 2, 2, 4)
    targets = (quantiles * classes).long().clamp(max=classes - 1) if classes else 3 * quantiles[:, None]
    sizes = [draws.one_of(32, 64, 96)] * draws.one_of(1, 2) + [classes or 1]
    model = partial(models.embedded_mlp, int(ids.max()) + 1, ids.shape[1], *sizes, width=draws.one_of(4, 8, 16))
    return Recipe(Split(ids, targets), model, draws.one_of(64, 128, 256), 4000)


def _bag_of_words(draws: Draws) -> Recipe:
    model = partial(models.bag_of_words, text.WORDS, text.TOPICS)
    return Recipe(training_data.texts("topics by words"), model, draws.one_of(32, 64, 128), 2000)


def _pixels(draws: Draws) -> Recipe:
    pixels, labels = training_data.pictures(
        draws.one_of("digits", "small fashion", "small fashion", "fashion", "cifar")
    )
    is_autoencoder = pixels[0].numel() < 200 and draws.chance(0.2)
    return _with_dense_model(draws, Split(pixels, pixels.flatten(1) if is_autoencoder else labels), (32, 64, 128))


def _convolutional(draws: Draws) -> Recipe:
    examples = training_data.pictures(draws.one_of("digits", "small fashion", "small fashion", "cifar"))
    _, channels, side, _ = examples.inputs.shape
    width = draws.one_of(8, 12, 16)
    hidden = [draws.one_of(32, 64)] * draws.one_of(0, 1, 1)
    classes = _outputs_for(examples.targets)

    def pooled() -> nn.Module:
        pairs = (channels, width), (width, 2 * width)
        blocks = [nn.Sequential(nn.Conv2d(*pair, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)) for pair in pairs]
        return nn.Sequential(*blocks, models.mlp(2 * width * (side // 4) ** 2, *hidden, classes))

    def residual() -> nn.Module:
        stem = [nn.Conv2d(channels, width, 3, 2, 1), nn.BatchNorm2d(width), nn.ReLU()]
        blocks = [models.Block(width, width), models.Block(width, 2 * width)]
        return nn.Sequential(*stem, *blocks, nn.AdaptiveAvgPool2d(1), models.mlp(2 * width, classes))

    return Recipe(examples, draws.one_of(pooled, residual), draws.one_of(16, 32, 32, 64), 1000, 1000)


def _definitions(context: int) -> Split:
    return Split(*(part[:, :context] for part in training_data.texts("definitions")))


def _recurrent(draws: Draws) -> Recipe:
    if draws.chance(0.3):
        return Recipe(training_data.texts("spellings"), partial(models.spelling_lstm, text.TOPICS), 32, 700)
    model = partial(models.next_character, draws.one_of(nn.GRU, nn.LSTM, nn.LSTM), draws.one_of(32, 64, 96))
    return Recipe(_definitions(draws.one_of(8, 12)), model, draws.one_of(16, 32), 1000, 1000)


def _transformer(draws: Draws) -> Recipe:
    width = draws.one_of(24, 32, 48, 64)
    depth = draws.one_of(1, 2, 2)
    if draws.chance(0.25):
        symbols = torch.tensor(draws.random.integers(32, size=(30_000, 12)))
        return Recipe(
            Split(symbols, symbols.sort().values),
            partial(models.transformer, 32, 12, width, depth, False),
            16,
            600,
            500,
        )
    context = draws.one_of(12, 16, 24)
    model = partial(models.transformer, text.CHARACTERS, context, width, depth, True)
    return Recipe(_definitions(context), model, draws.one_of(8, 16), 1000, 500)


def _mini_lm(draws: Draws) -> Recipe:
    tokens, topics = training_data.texts("topics by tokens")
    classes = draws.one_of(2, 5, text.TOPICS)
    tuned = partial(fine_tuning.tuned_mini_lm, trained=draws.one_of("attention", "attention", "layer.0.output"))
    builders: list[Callable[[int, int], nn.Module]] = [tuned, fine_tuning.adapted_mini_lm]
    model = partial(draws.one_of(*builders), 1, classes)
    return Recipe(Split(tokens, topics % classes), model, draws.one_of(8, 16), 150, 500, is_pretrained=True)


def _resnet_50(draws: Draws) -> Recipe:
    examples = training_data.pictures(draws.one_of("small fashion", "cifar"))
    model = partial(fine_tuning.resnet_50_stem, draws.one_of(1, 2))
    return Recipe(examples, model, draws.one_of(16, 32), 200, 1000, is_pretrained=True)


_KINDS: list[Callable[[Draws], Recipe]] = [
    *[_class_table] * 4,
    *[_number_table] * 4,
    *[_function] * 2,
    *[_ratings] * 2,
    *[_id_table] * 3,
    _bag_of_words,
    *[_pixels] * 3,
    *[_convolutional] * 3,
    *[_recurrent] * 2,
    *[_transformer] * 2,
    _mini_lm,
    _resnet_50,
]


def _with_noise(draws: Draws, examples: Split, first: int) -> Split:
    """Adds noise to real targets. Of classes, it draws a share anew, from the example `first` on."""
    inputs, targets = examples
    if targets.is_floating_point():
        noise = draws.random.normal(0, draws.between(0.2, 1), targets.shape)
        return Split(inputs, targets + targets.std() * tensor_of(noise))
    is_wrong = draws.random.random(len(targets)) < draws.between(0.05, 0.4)
    is_wrong[:first] = False
    shuffled = targets[draws.random.permutation(len(targets))]
    return Split(inputs, torch.where(torch.from_numpy(is_wrong), shuffled, targets))


def task(number: int, noisy_share: float = 0, feedback_share: float = _FEEDBACK_SHARE) -> Any:
    """Makes the task of this number. Any 28 numbers in a row have every kind.

    Of the tasks with one class or a few numbers to predict, `noisy_share` get noise in their targets.
    Of all tasks, `feedback_share` give validation feedback.
    """
    draws = Draws(number)
    recipe = _KINDS[number % len(_KINDS)](draws)
    count = len(recipe.examples.inputs)
    held_out = min(_MOST_VALIDATION_EXAMPLES, count // 3)
    size = count - held_out
    if not draws.chance(_ALL_DATA_SHARE):
        fewest = _FEWEST_EXAMPLES if recipe.examples.inputs.is_floating_point() else size // 20
        size = int(draws.between(max(fewest, 3 * recipe.batch_size), size))
    starts_as_in_keras = draws.chance(_KERAS_START_SHARE) and not recipe.is_pretrained
    has_feedback = draws.chance(feedback_share)
    examples = Split(*(part[: held_out + size] for part in recipe.examples))
    is_regression = examples.targets.is_floating_point()
    can_be_noisy = examples.targets[0].numel() <= (_MOST_NOISY_TARGETS if is_regression else 1)
    if draws.chance(noisy_share) and can_be_noisy:
        examples = _with_noise(draws, examples, first=draws.one_of(0, held_out))
    return from_torch(
        (lambda: models.started_as_in_keras(recipe.model())) if starts_as_in_keras else recipe.model,
        tuple(part[held_out:] for part in examples),
        functional.mse_loss if is_regression else cross_entropy,
        tuple(part[:held_out] for part in examples),
        batch_size=recipe.batch_size,
        validation_batch_size=recipe.validation_batch_size,
        feedback=has_feedback,
        most_steps=recipe.most_steps,
    )


def family(
    first: int = 0, count: int = 28, noisy_share: float = 0, feedback_share: float = _FEEDBACK_SHARE
) -> list[Any]:
    """Makes the tasks that have `count` numbers in a row, from `first` on."""
    return [task(number, noisy_share, feedback_share) for number in range(first, first + count)]
