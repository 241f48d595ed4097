"""How a batch is given to a model, and its outputs to a loss or a metric."""

import copy
import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from typing import Any

import torch
from torch import nn

from problems.checks import ProblemError
from problems.pytorch.data import Batch, size_of

Outputs = Any  # what the model returns
Score = Callable[[Outputs, Any], Any]  # a loss or a metric

_TARGET_KEYS = ("labels", "label", "targets", "target", "y")
_CAUSAL_OUTPUT = "CausalLMOutput"  # Hugging Face's, whose labels are the inputs, still to be shifted
_IGNORED_LABEL = -100  # as in PyTorch's cross-entropy
_LIBRARIES = ("torch", "torchmetrics", __name__.partition(".")[0])


def on_device(batch: Batch, like: torch.Tensor) -> Batch:
    """Moves a batch to a parameter's device. Double precision, which NumPy has by default, takes its type."""
    if isinstance(batch, torch.Tensor):
        return batch.to(like) if batch.dtype == torch.float64 else batch.to(like.device)
    if isinstance(batch, Mapping):
        return {key: on_device(value, like) for key, value in batch.items()}
    if type(batch) in (list, tuple):
        return type(batch)(on_device(part, like) for part in batch)
    return batch.to(like.device) if hasattr(batch, "to") else batch


def arguments_for(model: nn.Module, batch: Batch) -> tuple[tuple, dict[str, Any]]:
    """Picks the model's arguments from a batch: all but the last of a tuple's parts, or a dict's entries by name."""
    inputs = batch
    if isinstance(batch, list | tuple):
        inputs = batch[0] if len(batch) <= 2 else batch[:-1]
    if isinstance(inputs, list | tuple):
        return tuple(inputs), {}
    if not isinstance(inputs, Mapping):
        return (inputs,), {}
    names, takes_any_name = _parameters(type(model).forward)
    named = {key: value for key, value in inputs.items() if takes_any_name or key in names}
    if named:
        return (), named
    others = [value for key, value in inputs.items() if key not in _TARGET_KEYS]
    is_pytorch_s = type(model).__module__.startswith("torch.")  # Such a module takes a tensor, and never a dict.
    return tuple(others) if is_pytorch_s else (inputs,), {}


def score(function: Score, outputs: Outputs, batch: Batch) -> Any:
    """Calls a loss or a metric. A library's own gets plain tensors, and the user's gets the outputs as they are."""
    targets = batch[-1] if isinstance(batch, list | tuple) else batch
    if getattr(function, "__module__", "").partition(".")[0] not in _LIBRARIES:
        return function(outputs, targets)
    if isinstance(targets, Mapping):
        key = next((key for key in _TARGET_KEYS if key in targets), None)
        if key is None:
            raise ProblemError(f"the batch has {list(targets)}, but none of {list(_TARGET_KEYS)} for its targets")
        targets = targets[key]
        if type(outputs).__name__.startswith(_CAUSAL_OUTPUT):
            return function(outputs.logits[:, :-1].mT, targets[:, 1:])
    return function(getattr(outputs, "logits", outputs), targets)


def loss_of(loss: Score | None, outputs: Outputs, batch: Batch) -> torch.Tensor:
    """Computes a batch's loss."""
    if loss is not None:
        value = score(loss, outputs, batch)
    else:
        value = outputs.get("loss") if isinstance(outputs, Mapping) else getattr(outputs, "loss", outputs)
    if not isinstance(value, torch.Tensor) or value.numel() != 1 or not value.is_floating_point():
        found = (
            f"a tensor of shape {list(value.shape)}" if isinstance(value, torch.Tensor) else repr(type(value).__name__)
        )
        source = "loss should return" if loss is not None else "loss is None, so the model's output should be or have"
        raise ProblemError(f"{source} the batch's mean loss as a scalar tensor; got {found}")
    return value.reshape(())


def accuracy(logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    """Computes the share of right classes. Logits without an axis of classes are those of yes or no."""
    if logits.numel() == labels.numel() and (logits.dim() < 2 or logits.shape[-1] == 1):
        return ((logits.flatten() > 0) == (labels.flatten() > 0.5)).float().mean()
    if logits.shape == labels.shape:
        labels = labels.argmax(-1)
    class_axis = 1 if logits[:, 0].shape == labels.shape else -1  # PyTorch's losses have it second.
    return (logits.argmax(class_axis) == labels)[labels != _IGNORED_LABEL].float().mean()


def named_metrics(metrics: Mapping[str, Score | str] | Sequence[Score | str] | None) -> dict[str, Score]:
    """Checks the argument `metrics`, and names each."""
    if isinstance(metrics, str) or (callable(metrics) and not isinstance(metrics, Mapping)):
        metrics = [metrics]
    if not isinstance(metrics, Mapping):
        listed = list(metrics or ())
        metrics = {m if isinstance(m, str) else getattr(m, "__name__", type(m).__name__): m for m in listed}
        if len(metrics) < len(listed):
            raise ProblemError("two metrics have the same name; give them as a dict by name")
    for metric in metrics.values():
        if metric != "accuracy" and not callable(metric):
            raise ProblemError(f'a metric is "accuracy" or a function of the outputs and the targets; got {metric!r}')
    return {str(name): accuracy if isinstance(metric, str) else metric for name, metric in metrics.items()}


def means(metrics: Mapping[str, Score], results: Iterable[tuple[Outputs, Batch]]) -> dict[str, float]:
    """Averages each metric over the batches' examples. A TorchMetrics object gives its own total."""
    accumulators: dict[str, Any] = {
        name: copy.deepcopy(metric) for name, metric in metrics.items() if hasattr(metric, "compute")
    }
    for accumulator in accumulators.values():
        accumulator.reset()
    sums = dict.fromkeys(metrics, 0.0)
    count = 0
    for outputs, batch in results:
        count += size_of(batch)
        for name, metric in (dict(metrics) | accumulators).items():
            sums[name] += size_of(batch) * float(score(metric, outputs, batch))
    totals = {name: float(accumulator.compute()) for name, accumulator in accumulators.items()}
    return {name: total / count for name, total in sums.items()} | totals


@cache
def _parameters(forward: Callable[..., Outputs]) -> tuple[set[str], bool]:
    """Gives the names that a model's `forward` takes, and whether it takes any other too."""
    parameters = inspect.signature(forward).parameters.values()
    return {parameter.name for parameter in parameters}, any(p.kind is p.VAR_KEYWORD for p in parameters)
