"""A PyTorch model, its data and its loss as a problem. PyTorch is an extra, so it loads when `from_torch` is called."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from torch import nn

    from problems.pytorch.problem import TorchProblem


def from_torch(
    model: "nn.Module | Callable[[], nn.Module]",
    data: Any,
    loss: Callable[..., Any] | None,
    validation_data: Any = None,
    *,
    test_data: Any = None,
    metrics: Mapping[str, Callable[..., Any] | str] | Sequence[Callable[..., Any] | str] | None = None,
    batch_size: int | None = None,
    validation_batch_size: int | None = None,
    feedback: bool = True,
    most_steps: int | None = None,
) -> "TorchProblem":
    """The loss of a PyTorch model on random batches. The model itself is left as it was.

    Args:
        model: A function that builds a module, for a fresh start in each episode; or a built one, whose present weights
            each episode starts from. It runs on the device that its parameters are on.
        data: `(inputs, targets)` or a dict, of tensors or arrays; a Dataset; or a DataLoader.
        loss: Takes the model's outputs and the targets, and returns the batch's mean loss. For a dict batch it gets the
            whole batch in place of the targets. None takes the outputs' own `loss`, as Hugging Face's models give one.
        validation_data: Data for the validation target, in any form of `data`. Its loss is taken in evaluation mode.
        test_data: Data for the metrics. Without it, they are measured on `validation_data`, or else on `data`.
        metrics: A list of metrics, or a dict of them by name. Each is `"accuracy"`, a TorchMetrics object, or a
            function that is called as `loss` is and returns a batch's mean.
        batch_size: The examples in a step. By default it is the DataLoader's, or 32.
        validation_batch_size: The examples in each validation loss. By default it is the DataLoader's, or four times
            `batch_size`.
        feedback: Whether nets that take validation feedback get it, when the target is the validation loss.
        most_steps: The longest episode that a training runs on it, so that a family can have costly models too.

    Returns:
        The problem. Its metrics are those given, and `held_out_loss` on `test_data` or else `validation_loss`.

    Raises:
        ProblemError: If the data doesn't fit the model or the loss, or the model has nothing to train.

    Examples:
        >>> import l2l, torch
        >>> data = torch.ones(8, 3), torch.ones(8, 1)
        >>> problem = from_torch(lambda: torch.nn.Linear(3, 1), data, torch.nn.MSELoss())
        >>> list(l2l.evaluate(problem, baselines=["AdamW"], num_steps=5, num_epochs=1, learning_rate=0.1).optimizers)
        ['general-3', 'AdamW']
    """
    from problems.pytorch.problem import TorchProblem

    return TorchProblem(
        model, data, loss, validation_data, test_data, metrics, batch_size, validation_batch_size, feedback, most_steps
    )
