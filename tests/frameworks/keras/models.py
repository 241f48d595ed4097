import keras
import numpy as np

import l2l

X = np.random.default_rng(0).normal(size=(32, 6)).astype(np.float32)
Y = np.sin(X[:, :2] * X[:, 2:4])


def new_model(dtype=None):
    keras.utils.set_random_seed(0)
    layers = [keras.layers.Dense(5, "tanh", name="hidden", dtype=dtype), keras.layers.Dense(2, name="out", dtype=dtype)]
    return keras.Sequential([keras.Input((6,)), *layers], name="model")


def fitted(optimizer, steps=4, model=None, callbacks=None, **options):
    model = model or new_model()
    model.compile(optimizer, "mse", **options)
    return go_on(model, steps, callbacks)


def go_on(model, steps=4, callbacks=None):
    epochs = steps if callbacks else 1
    rows = np.tile(np.arange(len(X)), steps // epochs)
    model.fit(X[rows], Y[rows], batch_size=len(X), epochs=epochs, shuffle=False, verbose=0, callbacks=callbacks)
    return model


def weights_of(model):
    return dict(enumerate(model.get_weights()))


def two_nets():
    return l2l.MetaOptimizer(
        lstm={"net": "RNNprop", "net_options": {"layers": [3], "input_size": 2}}, adam={"net": "Adam"}
    )


KERNELS_AND_BIASES = {"lstm": ["model/*/kernel"], "adam": ["*/bias"]}
