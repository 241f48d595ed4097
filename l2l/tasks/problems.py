"""Tells what kind of problem a user gave, without loading a framework."""

import inspect
import sys
from functools import partial
from typing import Any

from l2l._support.signatures import requires, takes
from l2l.errors import UserError
from l2l.tasks.base import PYTORCH, TENSORFLOW

Problem = Any  # a callable that returns a scalar TensorFlow loss, or the result of `problems.from_torch`

_FROM_TORCH = "problems.from_torch(model, data, loss, validation_data)"


def framework_of(problem: Problem) -> str:
    """Names a problem's framework."""
    return PYTORCH if getattr(problem, "framework", None) == PYTORCH else TENSORFLOW


def is_problem(value: object) -> bool:
    """Whether a value has the form of a problem."""
    return callable(value) or framework_of(value) == PYTORCH


def has_validation_loss(problem: Problem) -> bool:
    """Whether a problem can serve the validation target."""
    return problem.has_validation if framework_of(problem) == PYTORCH else takes(problem, "validation")


def require_validation_loss(problem: Problem) -> None:
    """Refuses a problem that can't serve the validation target."""
    if not has_validation_loss(problem):
        raise UserError(
            'the target "validation" needs a problem with a `validation` parameter, which returns its loss on other '
            "data when that is True. The built-in problems on data have one, "
            "as have from_torch and from_keras with validation_data"
        )


def for_steps(problem: Problem, validates: bool) -> Problem:
    """Gives a TensorFlow problem as its steps call it. `validation=False` lets it keep its validation data apart."""
    if validates:
        require_validation_loss(problem)
    if validates or requires(problem, "validation"):
        return partial(problem, validation=False)
    return problem


def refuse_model(value: object) -> None:
    """Refuses a bare model, PyTorch's loss or PyTorch's data in place of a problem, and says how to make one."""
    keras = sys.modules.get("keras")
    if keras and isinstance(value, keras.Layer) and inspect.signature(value.call).parameters:
        raise UserError(
            "a Keras model isn't a problem, since it has no data or loss; give problems.from_keras(model, data, loss), "
            "or a function such as `lambda: loss(targets, model(inputs))`"
        )
    torch = sys.modules.get("torch")
    if not torch:
        return
    is_module_class = isinstance(value, type) and issubclass(value, torch.nn.Module)
    if is_module_class or isinstance(value, torch.nn.Module):
        raise UserError(f"a PyTorch module isn't a problem, since it has no data or loss; give {_FROM_TORCH}")
    if isinstance(value, torch.Tensor | torch.utils.data.Dataset | torch.utils.data.DataLoader):
        raise UserError(f"a PyTorch {type(value).__name__} isn't a problem; give {_FROM_TORCH}")
