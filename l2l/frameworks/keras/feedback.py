"""ValidationFeedback: the callback that gives a KerasOptimizer its validation feedback during `fit`."""

from collections.abc import Callable, Iterable
from itertools import islice
from typing import Any

import keras
import numpy as np

from l2l._support.validation import Count, check
from l2l.errors import UserError
from l2l.frameworks.keras import backend as backends
from l2l.frameworks.keras.optimizer import KerasOptimizer
from l2l.nets.arrays import Array, Nest
from l2l.nets.rule import REVIEW_PERIOD

_MOST_BATCHES = 500  # that are held of data that comes in batches


class ValidationFeedback(keras.callbacks.Callback):
    """Gives the model's `KerasOptimizer` the slopes of the loss on a validation batch, before every seventh step.

    Args:
        validation_data: `(x, y)` or `(x, y, sample_weight)` as arrays, or anything that yields such batches: a
            `tf.data.Dataset`, a `PyDataset` or a DataLoader. Of those, the first 500 batches are used in turn.
        batch_size: The examples in a batch that is drawn from arrays. Make it that of `fit`.

    Examples:
        >>> model = keras.Sequential([keras.Input([4]), keras.layers.Dense(1)])
        >>> model.compile(optimizer=KerasOptimizer(steps=2), loss="mse")
        >>> x, y = np.ones((64, 4)), np.ones(64)
        >>> _ = model.fit(x, y, callbacks=[ValidationFeedback((x[:32], y[:32]))], verbose=0)
    """

    def __init__(self, validation_data: Any, batch_size: int = 32) -> None:
        super().__init__()
        self._batch_size = check(Count, batch_size, "batch_size")
        self._are_examples = isinstance(validation_data, tuple) or _is_list_of_arrays(validation_data)
        self._data = _examples(tuple(validation_data)) if self._are_examples else _batches(validation_data)
        self._differentiate: Callable[..., Nest] | None = None
        self._calls_to_skip = 0

    def set_model(self, model: keras.Model) -> None:
        if model is not self._model:
            self._differentiate = None
        super().set_model(model)

    def on_train_begin(self, logs: object = None) -> None:
        self._calls_to_skip = 0
        if self._optimizer().expect_feedback():
            self.model.make_train_function(force=True)

    def on_train_batch_begin(self, batch: int, logs: object = None) -> None:
        if self._calls_to_skip:  # On JAX, even a look at the model copies its state back from the compiled step.
            self._calls_to_skip -= 1
            return
        steps_per_call = self.model.steps_per_execution
        steps = int(keras.ops.convert_to_numpy(self._optimizer().iterations))
        until_review = -steps % REVIEW_PERIOD
        if until_review < steps_per_call:
            self._give_feedback(review=(steps + until_review) // REVIEW_PERIOD)
            until_review += REVIEW_PERIOD
        self._calls_to_skip = max(until_review // steps_per_call - 1, 0)

    def on_train_end(self, logs: object = None) -> None:
        self._optimizer().end_feedback()

    def _optimizer(self) -> KerasOptimizer:
        optimizer = getattr(self.model.optimizer, "inner_optimizer", self.model.optimizer)
        if not isinstance(optimizer, KerasOptimizer):
            raise UserError(f"ValidationFeedback needs a model compiled with l2l.KerasOptimizer; it has {optimizer}")
        return optimizer

    def _give_feedback(self, review: int) -> None:
        model = self.model
        if not self._optimizer().takes_feedback:
            return
        batch = keras.tree.map_structure(keras.ops.convert_to_tensor, self._batch(review))
        if self._differentiate is None:
            if not model.built:
                model(keras.utils.unpack_x_y_sample_weight(batch)[0], training=False)
            self._loss_at(*self._values(), batch)  # The loss makes its metrics' variables on its first call.
            backend = backends.current()
            self._differentiate = backend.compiled(backend.value_and_gradients(self._loss_at))
        if not model.optimizer.built:
            model.optimizer.build(model.trainable_variables)
        loss, gradients = self._differentiate(*self._values(), batch)
        self._optimizer().give_feedback(loss, gradients, model.trainable_variables)

    def _values(self) -> tuple[list[Array], list[Array]]:
        model = self.model
        value_of = backends.current().value_of
        return list(map(value_of, model.trainable_variables)), list(map(value_of, model.non_trainable_variables))

    def _batch(self, review: int) -> Nest:
        """Picks a review's batch by its number alone, so that a resumed run gets the same."""
        if not self._are_examples:
            return self._data[review % len(self._data)]
        examples = len(keras.tree.flatten(self._data)[0])
        if examples <= self._batch_size:
            return self._data
        rows = np.random.default_rng(review).integers(examples, size=self._batch_size)
        return keras.tree.map_structure(lambda array: array[rows], self._data)

    def _loss_at(self, trainable: list[Array], others: list[Array], batch: Nest) -> Array:
        """Computes the loss without the weights' penalties, which would always ask for more decay."""
        model = self._model
        x, y, sample_weight = keras.utils.unpack_x_y_sample_weight(batch)
        variables = model.trainable_variables + model.non_trainable_variables
        with keras.StatelessScope(list(zip(variables, [*trainable, *others], strict=True)), collect_losses=True):
            loss = backends.current().replicas() * model.compute_loss(x, y, model(x, training=False), sample_weight)
        pairs = zip(model.trainable_variables, trainable, strict=True)
        return loss - sum(variable.regularizer(value) for variable, value in pairs if variable.regularizer)


def _is_list_of_arrays(data: object) -> bool:
    return isinstance(data, list) and all(hasattr(part, "__array__") for part in data)


def _arrays(nest: Nest) -> Nest:
    """Converts to NumPy, with Keras's float type in place of double precision, as `fit` does."""

    def array_of(part: Any) -> np.ndarray:
        array = keras.ops.convert_to_numpy(part) if keras.ops.is_tensor(part) else np.asarray(part)
        return array.astype(keras.config.floatx()) if array.dtype == np.float64 else array

    return keras.tree.map_structure(array_of, nest)


def _examples(data: tuple) -> Nest:
    arrays = _arrays(data)
    shapes = [array.shape for array in keras.tree.flatten(arrays)]
    if not shapes or not all(shape and shape[0] == shapes[0][0] > 0 for shape in shapes):
        raise UserError(
            f"each array should have a row for each example, but the shapes are {shapes}", "validation_data"
        )
    return arrays


def _batches(data: object) -> list[Nest]:
    if not isinstance(data, Iterable) or hasattr(data, "__array__") or isinstance(data, str | dict):
        raise UserError(f"should be (x, y), or yield such batches; got a {type(data).__name__}", "validation_data")
    batches = list(map(_arrays, islice(data, _MOST_BATCHES)))
    if not batches:
        raise UserError("has no batches", "validation_data")
    return batches
