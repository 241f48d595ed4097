"""A Keras model as a function of variables that are a problem's own."""

import itertools
from collections.abc import Callable
from functools import cache, partial

import keras
import numpy as np
import tensorflow as tf

from problems.checks import ProblemError
from problems.keras_data import Nest

Builder = Callable[[], keras.Model]


class ModelCopy:
    """A Keras model that runs on a problem's variables. Its own are never read or written after this is made.

    Args:
        model: A built model, or a function that makes one.
        inputs: A batch, to build a new model with.
    """

    def __init__(self, model: keras.Model | Builder, inputs: Nest) -> None:
        self._inputs = inputs
        self._variable_class = type(tf.Variable(0))  # Unlike `tf.Variable`, it goes past any creator scope.
        if isinstance(model, keras.Layer):
            if not model.built:
                raise ProblemError(
                    "the model has no weights yet; call it on a batch, or give a function that builds it"
                )
            self.model = model
            weights = _weights_of(model)
            self._draw_weights = lambda: weights
        elif callable(model):
            self.model = self._build(model)
            self._draw_weights = lambda: _weights_of(self._build(model))
        else:
            raise ProblemError(f"model should be a Keras model, or a function that builds one; got {model!r}")
        self._trainable = set(map(id, self.model.trainable_weights))

    def new_variables(self) -> list[tf.Variable]:
        """Makes a variable for each weight. A new model is built only if their start values are asked for."""
        draw = cache(self._draw_weights)

        def start(index: int) -> tf.Tensor:
            with tf.init_scope(), tf.variable_creator_scope(self._plain_variable):
                weights = draw()
            if [weight.shape for weight in weights] != [tuple(weight.shape) for weight in self.model.weights]:
                raise ProblemError("the function should build the same model each time, but its weights' shapes differ")
            return tf.constant(weights[index])

        return [
            tf.Variable(partial(start, index), trainable=id(weight) in self._trainable, name=weight.path)
            for index, weight in enumerate(self.model.weights)
        ]

    def call(
        self, variables: list[tf.Variable], inputs: Nest, seed: tf.Tensor, training: bool
    ) -> tuple[Nest, list[tf.Tensor]]:
        """Computes the outputs, and the losses of regularizers and layers.

        In training, state such as averages is kept.
        """
        weights = self.model.weights
        values = [tf.convert_to_tensor(variable) for variable in variables]
        with _SeededScope(list(zip(weights, values, strict=True)), seed) as scope:
            outputs = self.model(inputs, training=training)
            penalties = self.model.losses
        for weight, variable, before in zip(weights, variables, values, strict=True):
            after = scope.get_current_value(weight)
            if training and after is not before and id(weight) not in self._trainable:
                variable.assign(after)
        return outputs, penalties

    def _plain_variable(self, next_creator: object, initial_value: object, dtype: tf.DType, **_: object) -> tf.Variable:
        """Makes a variable outside the problem, for a model that is built only for its start values."""
        return self._variable_class(initial_value, dtype=dtype)

    def _build(self, builder: Builder) -> keras.Model:
        model = builder()
        if not isinstance(model, keras.Layer):
            raise ProblemError(f"the function should return a Keras model; got a {type(model).__name__}")
        if not model.built:
            model(self._inputs, training=False)
        return model


class _SeededScope(keras.StatelessScope):
    """A stateless scope in which each of Keras's seed generators, such as a dropout layer's, has a seed of its own."""

    def __init__(self, values: list[tuple[keras.Variable, tf.Tensor]], seed: tf.Tensor) -> None:
        super().__init__(values, collect_losses=True)
        self._seed = seed
        self._numbers = itertools.count()

    def get_current_value(self, variable: keras.Variable) -> tf.Tensor | None:
        if variable.name == "seed_generator_state" and super().get_current_value(variable) is None:
            generator_seed = tf.random.fold_in(self._seed, next(self._numbers))
            self.add_update((variable, tf.cast(generator_seed, variable.dtype)))
        return super().get_current_value(variable)


def _weights_of(model: keras.Model) -> list[np.ndarray]:
    return [np.array(weight.numpy()) for weight in model.weights]
