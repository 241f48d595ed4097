"""What every framework runs. It imports none of them, so that a process can have only its own."""

import numpy as np

from l2l.nets import Rule

STEPS = 9  # so that there are two reviews
HORIZON = 8  # so that the last step is past it


class Anchored(Rule):
    """A user's own. Its state starts from the variable, keeps the last value and gradient, and is a dict."""

    def __init__(self, pull=0.1):
        self.pull = pull

    def initial_weights(self):
        return {"log_rate": -2.0, "mix/shares": [0.75, 0.25]}

    def initial_state(self, xp, value):
        return {"start": value, "last": (value, xp.zeros_like(value))}

    def step(self, xp, weights, gradient, state, context):
        last_value, last_gradient = state["last"]
        blend = weights["mix/shares"][0] * gradient + weights["mix/shares"][1] * last_gradient
        pulls = self.pull * (state["start"] + last_value - 2 * context.value)
        step = pulls - xp.exp(weights["log_rate"]) * blend / (1 + xp.cast(context.step, gradient))
        return step, state | {"last": (context.value, gradient)}


class Cautious(Rule):
    """A user's own with a review. Its rate follows the validation loss, and that loss's slopes."""

    def initial_weights(self):
        return {"gain": 0.3}

    def initial_state(self, xp, value):
        return {"rate": xp.zeros((), value), "last_step": xp.zeros_like(value)}

    def probes(self, state):
        return [state["last_step"]]

    def review(self, xp, weights, gradient, state, context):
        if context.validation is None:
            return state | {"rate": state["rate"] + weights["gain"]}
        loss, slopes = context.validation
        return state | {"rate": weights["gain"] * xp.sigmoid(0.1 * slopes[0] - slopes[1] + 1e-5 * loss)}

    def step(self, xp, weights, gradient, state, context):
        step = -state["rate"] * gradient
        return step, state | {"last_step": step}


def lstm(net="CoordinateWiseDeepLSTM", **options):
    return {"net": net, "net_options": {"layers": [3], "scale": 0.1} | options}


# Each has shapes that go alone and shapes that go together.
ANY_SHAPES = [(), (3,), (3,), (4, 3), (4, 3), (2, 2, 3, 2)]
CASES = {
    "CoordinateWiseDeepLSTM": (lstm(preprocess_name="LogAndSign", preprocess_options={"k": 5}), [(3,), (3,), (4, 3)]),
    "AveragingLSTM": (lstm("AveragingLSTM", averaging_cells=2), [(3,), (3,), (4, 3)]),
    "KernelDeepLSTM": (
        lstm("KernelDeepLSTM", kernel_shape=[2, 3], preprocess_name="Clamp", preprocess_options={"max_value": 0.5}),
        [(2, 3, 2, 4), (2, 3, 2, 4), (2, 3, 1, 1)],
    ),
    "StandardDeepLSTM": (lstm("StandardDeepLSTM", output_size=3, preprocess_name="tanh"), [(4, 3), (4, 3), (1, 3)]),
    "RNNprop": ({"net": "RNNprop", "net_options": {"layers": [3], "input_size": 2}}, [(), (4, 3), (4, 3)]),
    "FeatureMLP": ({"net_path": "pretrained:mnist"}, [(3,), (4, 3), (4, 3), (2, 2, 3, 2)]),
    "TensorMLP": ({"net_path": "pretrained:general"}, [*ANY_SHAPES, (2, 5), (140, 131), (140, 131), (0, 3)]),
    "HorizonMLP": (
        {"net": "HorizonMLP", "net_options": {"layers": [4], "scale": 3.0, "initializer": "glorot_normal"}},
        [(3,), (4, 3), (4, 3), (2, 2, 3, 2), (0, 3)],
    ),
    "FeedbackMLP": (
        {"net": "FeedbackMLP", "net_options": {"initializer": "glorot_normal"}},
        [(), (67, 3), (67, 3), (1030, 2), (0, 3)],
    ),
    "Cautious": ({"net": Cautious}, [(3,), (3,), (4, 3)]),
    "Sgd": ({"net": "Sgd", "net_options": {"learning_rate": 0.1}}, [(3,), (3,), ()]),
    "Adam": ({"net": "Adam", "net_options": {"learning_rate": 0.1}}, [(3,), (3,), ()]),
    "Anchored": ({"net": Anchored, "net_options": {"pull": 0.2}}, [(3,), (3,), (4, 3)]),
}
ASSIGNMENTS = {net_id: [f"{net_id}_*"] for net_id in CASES} | {"Sgd": ["Sgd_*", "Adam_0"]}


def arrays(seed):
    """One for each variable of each case, by name, in Keras's layout."""
    random = np.random.default_rng(seed)
    return {
        f"{net_id}_{number}": np.asarray(random.normal(size=shape), np.float32)
        for net_id, (_, shapes) in CASES.items()
        for number, shape in enumerate(shapes)
    }


STARTS = arrays(0)
GOALS = arrays(1)  # The loss is half the squared distance to them.
VALIDATION_GOALS = arrays(2)


def in_torch(folder):
    import torch

    import l2l

    def axes(array):
        """PyTorch has outputs first, then inputs, and then a filter's size."""
        in_keras = list(range(array.ndim))
        return in_keras[:-3:-1] + in_keras[:-2]

    def turned(array):
        return torch.tensor(array.transpose(axes(array)).copy())

    parameters = {name: turned(start).requires_grad_() for name, start in STARTS.items()}

    def loss(goals):
        return sum((parameters[name] - turned(goal)).square().sum() / 2 for name, goal in goals.items())

    optimizer = l2l.TorchOptimizer(parameters.items(), folder, steps=HORIZON, validation=lambda: loss(VALIDATION_GOALS))
    for _ in range(STEPS):
        optimizer.zero_grad(set_to_none=False)
        loss(GOALS).backward()
        optimizer.step()
    return {name: own.detach().numpy().transpose(np.argsort(axes(own))) for name, own in parameters.items()}


def validation_loss(values):
    return sum(((values[name] - goal) ** 2).sum() / 2 for name, goal in VALIDATION_GOALS.items())


def in_optax(folder):
    import optax

    import l2l

    optimizer = l2l.optax_optimizer(folder, steps=HORIZON)
    params = STARTS
    state = optimizer.init(params)
    for _ in range(STEPS):
        gradients = {name: params[name] - GOALS[name] for name in params}
        updates, state = optimizer.update(gradients, state, params, validation=validation_loss)
        params = {name: params[name] + np.asarray(updates[name]) for name in params}
    assert isinstance(optimizer, optax.GradientTransformation)
    return params


def in_keras(folder):
    import keras

    import l2l

    variables = {name: keras.Variable(start, name=name) for name, start in STARTS.items()}
    optimizer = l2l.KerasOptimizer(folder, steps=HORIZON)
    for step in range(STEPS):
        values = {name: variable.numpy() for name, variable in variables.items()}
        gradients, validation_gradients = (
            [keras.ops.convert_to_tensor(values[name] - goals[name]) for name in values]
            for goals in (GOALS, VALIDATION_GOALS)
        )
        if step % 7 == 0:
            optimizer.give_feedback(validation_loss(values), validation_gradients, list(variables.values()))
        optimizer.apply(gradients, list(variables.values()))
    return {name: variable.numpy() for name, variable in variables.items()}


LINE_X, LINE_Y, OTHER_X, OTHER_Y, LINE_START = (
    np.random.default_rng(seed).standard_normal(shape, np.float32)
    for seed, shape in enumerate([(8, 3), (8, 2), (6, 3), (6, 2), (3, 2)])
)


def line_in_keras(folder, penalty=None, **options):
    """A linear model that is ready for `fit`. Batches of all of `LINE_X` make an epoch one step."""
    import keras

    import l2l

    model = keras.Sequential([keras.Input([3]), keras.layers.Dense(2, use_bias=False, kernel_regularizer=penalty)])
    model.set_weights([LINE_START])
    model.compile(l2l.KerasOptimizer(folder, steps=16), "mse", **options)
    return model


def fitted(model, steps, validation_data=(OTHER_X, OTHER_Y)):
    import l2l

    x, y = (np.tile(array, (steps, 1)) for array in (LINE_X, LINE_Y))
    callbacks = [l2l.ValidationFeedback(validation_data)] if validation_data is not None else []
    model.fit(x, y, batch_size=len(LINE_X), shuffle=False, callbacks=callbacks, verbose=0)
    return model.get_weights()[0]
