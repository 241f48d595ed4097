"""The problem that `from_torch` returns."""

import copy
import random
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn.parameter import is_lazy

from problems import checks
from problems.checks import ProblemError
from problems.pytorch import data, scoring
from problems.pytorch.data import Batch, Batches

_VALIDATION_BATCHES = (
    4  # the default size of a validation batch, in training batches. It costs about as much as a step.
)
_SIGNS_OF_A_MISFIT = (RuntimeError, ValueError, TypeError, KeyError, IndexError, AttributeError)


class TorchProblem:
    """A PyTorch model with its data and its loss. Every draw comes from the global generators, which the caller seeds.

    The arguments are those of `from_torch`.
    """

    framework = "PyTorch"

    def __init__(
        self,
        model: nn.Module | Callable[[], nn.Module],
        training: Any,
        loss: scoring.Score | None,
        validation: Any,
        test: Any,
        metrics: Any,
        batch_size: int | None,
        validation_batch_size: int | None,
        feedback: bool,
        most_steps: int | None,
    ) -> None:
        if not callable(model):
            raise ProblemError(f"model should be a PyTorch module, or a function that builds one; got {model!r}")
        if loss is not None and (isinstance(loss, type) or not callable(loss)):
            raise ProblemError(f"loss should be a function such as `nn.CrossEntropyLoss()`, or None; got {loss!r}")
        if batch_size is not None:
            checks.count("batch_size", batch_size)
        if validation_batch_size is not None:
            checks.count("validation_batch_size", validation_batch_size)
        if most_steps is not None:
            checks.count("most_steps", most_steps)
        self.gives_feedback = feedback
        self.most_steps = most_steps
        self._loss = loss
        self._metrics = scoring.named_metrics(metrics)
        self._model = _copy_of(model) if isinstance(model, nn.Module) else model
        with _fixed_draws():
            self._must_copy = isinstance(model, nn.Module) or _share_parts(self._source(), self._source())
            self._splits = {"data": data.read("data", training, batch_size)}
            usual_size = _VALIDATION_BATCHES * self._splits["data"].batch_size
            for name, split in (("validation_data", validation), ("test_data", test)):
                if split is not None:
                    self._splits[name] = data.read(name, split, validation_batch_size, usual_size)
            self._try_each_split()

    @property
    def has_validation(self) -> bool:
        """Whether it has validation data."""
        return "validation_data" in self._splits

    def new_model(self) -> nn.Module:
        """Builds or copies the model for an episode. Its mode is the one that it came with."""
        model = _copy_of(self._source(), shares_frozen=True) if self._must_copy else self._source()
        if any(map(is_lazy, model.parameters())):
            was_training = model.training
            with torch.no_grad():
                self.outputs(model.eval(), self.batch(model, validation=False))
            model.train(was_training)
        return model

    def batch(self, model: nn.Module, validation: bool) -> Batch:
        """Draws a batch, on the model's device."""
        return scoring.on_device(self._splits["validation_data" if validation else "data"].draw(), _first_weight(model))

    def feedback_batch(self, model: nn.Module) -> Batch:
        """Draws a validation batch of a training batch's size, on the model's device."""
        batch = self._splits["validation_data"].draw(self._splits["data"].batch_size)
        return scoring.on_device(batch, _first_weight(model))

    def outputs(self, model: nn.Module, batch: Batch, tensors: Mapping[str, torch.Tensor] | None = None) -> Any:
        """Runs the model on a batch, with any `tensors` in place of its parameters and buffers of those names."""
        arguments, named = scoring.arguments_for(model, batch)
        if tensors is None:
            return model(*arguments, **named)
        return torch.func.functional_call(model, dict(tensors), arguments, named)

    def loss(self, outputs: Any, batch: Batch) -> torch.Tensor:
        """Computes a batch's loss from the model's outputs."""
        return scoring.loss_of(self._loss, outputs, batch)

    @torch.no_grad()
    def metrics(self, model: nn.Module) -> dict[str, float]:
        """Measures a model that is in evaluation mode, on all of the last split."""
        name, batches = list(self._splits.items())[-1]
        return self._measure(model, name, batches) if name != "data" or self._metrics else {}

    def _measure(self, model: nn.Module, split: str, batches: Batches | list[Batch]) -> dict[str, float]:
        moved = (scoring.on_device(batch, _first_weight(model)) for batch in batches)
        losses = []

        def results() -> Iterator[tuple[Any, Batch]]:
            for batch in moved:
                outputs = self.outputs(model, batch)
                losses.append((float(self.loss(outputs, batch)), data.size_of(batch)))
                yield outputs, batch

        metrics = scoring.means(self._metrics, results())
        values, sizes = zip(*losses, strict=True)
        loss_name = {"test_data": "held_out_loss", "validation_data": "validation_loss"}.get(split)
        return {loss_name: float(np.average(values, weights=sizes))} | metrics if loss_name else metrics

    def _source(self) -> nn.Module:
        model = self._model if isinstance(self._model, nn.Module) else self._model()
        if not isinstance(model, nn.Module):
            raise ProblemError(f"the function should return a PyTorch module; got a {type(model).__name__}")
        return model

    @torch.no_grad()
    def _try_each_split(self) -> None:
        """Scores a batch of each split, to find mistakes before a long run does."""
        model = self.new_model()
        if not any(parameter.requires_grad for parameter in model.parameters()):
            raise ProblemError("the model has no parameter to train")
        for name, batches in self._splits.items():
            batch = batches.draw()
            try:
                self._measure(model.eval(), name, [batch])
            except _SIGNS_OF_A_MISFIT as error:
                shapes = [list(leaf.shape) for leaf in data.leaves_of(batch)]
                raise ProblemError(f"{name}, whose batches have the shapes {shapes}, doesn't fit: {error}") from error


def _first_weight(model: nn.Module) -> torch.Tensor:
    return next(parameter for parameter in model.parameters() if parameter.is_floating_point())


def _share_parts(model: nn.Module, other: nn.Module) -> bool:
    """Whether two builds have parts in common, such as a pretrained body, which training must not change."""
    first, second = ({*built.modules(), *built.parameters(), *built.buffers()} for built in (model, other))
    return bool(first & second)


def _copy_of(model: nn.Module, shares_frozen: bool = False) -> nn.Module:
    frozen = [parameter for parameter in model.parameters() if shares_frozen and not parameter.requires_grad]
    try:
        return copy.deepcopy(model, {id(parameter): parameter for parameter in frozen})
    except (RuntimeError, TypeError) as error:
        raise ProblemError(f"the model can't be copied, so give a function that builds all of it: {error}") from error


@contextmanager
def _fixed_draws() -> Iterator[None]:
    """Makes shuffled data read the same in every run, and leaves the caller's generators as they were."""
    python_state = random.getstate()
    numpy_state = np.random.get_state()
    with torch.random.fork_rng(devices=[]):
        for seed in (random.seed, np.random.seed, torch.default_generator.manual_seed):
            seed(0)
        try:
            yield
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)
