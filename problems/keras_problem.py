"""A Keras model, its data and its loss as a problem."""

from typing import Any, NamedTuple

import keras
import tensorflow as tf

from problems import checks, keras_data
from problems.checks import ProblemError
from problems.keras_data import Data, Examples, Nest
from problems.keras_model import Builder, ModelCopy
from problems.seeds import Metrics, Problem, or_random

_DEFAULT_BATCH_SIZE = 32
_TRAINING_METHODS = ("compute_loss", "train_step", "test_step")


class _Recipe(NamedTuple):
    """The arguments that a Keras problem is made from."""

    model: keras.Model | Builder
    training: Examples
    validation: Examples | None
    test: Examples | None
    batch_size: int
    validation_batch_size: int
    compile_options: dict[str, Any]


def from_keras(
    model: keras.Model | Builder,
    data: Data,
    loss: Any,
    validation_data: Data = None,
    *,
    test_data: Data = None,
    metrics: Any = None,
    weighted_metrics: Any = None,
    loss_weights: Any = None,
    batch_size: int | None = None,
    validation_batch_size: int = 256,
) -> Problem:
    """The loss of a Keras model on random batches, with its regularizers. The model itself is left as it was.

    Args:
        model: A function that builds one, for a fresh start in each episode; or a built one, whose present weights
            each episode starts from. Frozen layers stay frozen.
        data: `(inputs, targets)` or `(inputs, targets, sample_weights)` as arrays or dicts of arrays, or a batched
            `tf.data.Dataset` of those. It is read once and held in memory, up to 2 GiB and 100,000 batches.
        loss: The loss as `model.compile` takes it, or None if the model's layers add all of it.
        validation_data: Data for the validation target, in the form of `data`. Its loss is taken in inference mode.
        test_data: Data for the metrics. Without it, they are measured on `validation_data`, or else on `data`.
        metrics: Metrics, as `model.compile` takes them.
        weighted_metrics: Metrics that use the sample weights, as `model.compile` takes them.
        loss_weights: The weights of the outputs' losses, as `model.compile` takes them.
        batch_size: The examples in a step. By default it is the Dataset's, or 32 for arrays.
        validation_batch_size: The examples in each validation loss. If there are no more, it takes them all.

    Returns:
        The problem. Its metrics are those given, and `held_out_loss` on `test_data` or else `validation_loss`.

    Raises:
        ProblemError: If the data is too large, or doesn't fit the model or the loss; or if the model has weight
            constraints, or its own `compute_loss`, `train_step` or `test_step`.
    """
    if keras.backend.backend() != "tensorflow":
        raise ProblemError("nets are trained in TensorFlow, so from_keras needs KERAS_BACKEND=tensorflow")
    training = keras_data.read("data", data)
    if batch_size is None:
        batch_size = training.batch_size or _DEFAULT_BATCH_SIZE
    recipe = _Recipe(
        model=model,
        training=training,
        validation=None if validation_data is None else keras_data.read("validation_data", validation_data),
        test=None if test_data is None else keras_data.read("test_data", test_data),
        batch_size=checks.count("batch_size", batch_size),
        validation_batch_size=checks.count("validation_batch_size", validation_batch_size),
        compile_options={
            "loss": loss,
            "metrics": metrics,
            "weighted_metrics": weighted_metrics,
            "loss_weights": loss_weights,
        },
    )
    return _KerasProblem(recipe) if recipe.validation is None else _ValidatedKerasProblem(recipe)


class _KerasProblem:
    def __init__(self, recipe: _Recipe) -> None:
        self._recipe = recipe
        first_inputs, *_ = recipe.training.batch(recipe.batch_size, tf.constant([0, 0]))
        self._copy = ModelCopy(recipe.model, first_inputs)
        _refuse_what_would_be_ignored(self._copy.model)
        self._scorer = _new_scorer(self._copy.model, recipe.compile_options)
        for name, examples in (
            ("data", recipe.training),
            ("validation_data", recipe.validation),
            ("test_data", recipe.test),
        ):
            if examples:
                self._try(name, examples)

    def __call__(self, seed: tf.Tensor | None = None, metrics: bool = False) -> tf.Tensor | Metrics:
        if metrics:
            return self._metrics(or_random(seed))
        return self._batch_loss(self._recipe.training, self._recipe.batch_size, or_random(seed), training=True)

    def __reduce__(self) -> tuple[type, tuple[_Recipe]]:
        """Pickles the problem by its arguments, for workers."""
        return type(self), (self._recipe,)

    def __known_as__(self) -> _Recipe:
        """Gives what a sweep knows the problem by. A model's insides wouldn't do, since they change as it is used."""
        model = self._recipe.model
        if isinstance(model, keras.Layer):
            return self._recipe._replace(model=(type(model), model.get_config(), model.get_weights()))
        return self._recipe

    def _batch_loss(self, examples: Examples, size: int, seed: tf.Tensor, training: bool) -> tf.Tensor:
        for_batch, for_layers = tf.unstack(tf.random.split(seed))
        loss, _ = self._loss_and_outputs(
            self._copy.new_variables(), examples.batch(size, for_batch), for_layers, training
        )
        return loss

    def _loss_and_outputs(
        self, variables: list[tf.Variable], batch: Nest, seed: tf.Tensor, training: bool
    ) -> tuple[tf.Tensor, Nest]:
        inputs, targets, sample_weights = keras.utils.unpack_x_y_sample_weight(batch)
        outputs, terms = self._copy.call(variables, inputs, seed, training)
        if self._scorer.loss is not None:
            with keras.StatelessScope():  # Keras would keep each output's mean loss.
                terms.append(self._scorer.compute_loss(inputs, targets, outputs, sample_weights))
        if not terms:
            raise ProblemError("loss is None, and the model's layers add none")
        return tf.add_n([tf.reduce_sum(tf.cast(term, keras.config.floatx())) for term in terms]), outputs

    def _metrics(self, seed: tf.Tensor) -> Metrics:
        held_out = self._recipe.test or self._recipe.validation
        examples = held_out or self._recipe.training
        size = self._recipe.validation_batch_size
        variables = self._copy.new_variables()

        def add_batch(first: tf.Tensor, total: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            rows = tf.range(first, tf.minimum(first + size, examples.size))
            loss = self._score(variables, examples.rows(rows), tf.random.fold_in(seed, first))
            return first + size, total + tf.cast(loss, tf.float64) * tf.cast(tf.size(rows), tf.float64)

        self._scorer.reset_metrics()
        start = tf.constant(0), tf.constant(0, tf.float64)
        _, total = tf.while_loop(lambda first, _: first < examples.size, add_batch, start, parallel_iterations=1)
        # Keras lists its own means of the losses too, which have taken nothing in.
        unused = {metric.name for metric in self._scorer.metrics if type(metric) is keras.metrics.Mean}
        results = {name: value for name, value in self._scorer.get_metrics_result().items() if name not in unused}
        loss_name = "held_out_loss" if self._recipe.test else "validation_loss"
        return {loss_name: total / examples.size} | results if held_out else results

    def _score(self, variables: list[tf.Variable], batch: Nest, seed: tf.Tensor) -> tf.Tensor:
        """Computes a batch's loss in inference mode. Keras's metrics take the batch in."""
        loss, outputs = self._loss_and_outputs(variables, batch, seed, training=False)
        inputs, targets, sample_weights = keras.utils.unpack_x_y_sample_weight(batch)
        self._scorer.compute_metrics(inputs, targets, outputs, sample_weights)
        return loss

    def _try(self, name: str, examples: Examples) -> None:
        """Scores one batch, to find mistakes early and to build the metrics' variables outside any graph."""
        seed = tf.constant([0, 0])
        try:
            self._score(self._copy.new_variables(), examples.batch(self._recipe.batch_size, seed), seed)
        except (ValueError, TypeError, KeyError, tf.errors.InvalidArgumentError) as error:
            shapes = tf.nest.map_structure(lambda tensor: str(tensor.shape[1:].as_list()), examples.tensors)
            raise ProblemError(f"{name}, whose examples have the shapes {shapes}, doesn't fit: {error}") from error


class _ValidatedKerasProblem(_KerasProblem):
    def __call__(
        self, seed: tf.Tensor | None = None, metrics: bool = False, validation: bool = False
    ) -> tf.Tensor | Metrics:
        examples = self._recipe.validation
        if validation and examples:
            return self._batch_loss(examples, self._recipe.validation_batch_size, or_random(seed), training=False)
        return super().__call__(seed, metrics)


def _refuse_what_would_be_ignored(model: keras.Model) -> None:
    constrained = [weight.path for weight in model.trainable_weights if weight.constraint]
    if constrained:
        raise ProblemError(f"nets' steps would ignore the constraint on {constrained[0]}; build the model without it")
    for name in _TRAINING_METHODS:
        method = getattr(model, name, None)
        if method and getattr(method, "__func__", None) is not getattr(keras.Model, name):
            raise ProblemError(
                f"the model has its own {name}, which from_keras would ignore. Give its terms as `loss` and with "
                "add_loss in a model without it, or write the problem as a function that returns the loss"
            )


def _new_scorer(model: keras.Model, compile_options: dict[str, Any]) -> keras.Model:
    """Makes a model without layers to read losses and metrics as `compile` does, so the user's isn't compiled."""
    scorer = keras.Model()
    scorer.output_names = getattr(model, "output_names", None)
    scorer.compile(optimizer=None, **compile_options)
    return scorer
