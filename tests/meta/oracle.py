"""The spec's arithmetic, written out step by step in float64, sharing no code with the product."""

import numpy as np
import tensorflow as tf


def _features(rows, options):
    name, given = options.get("preprocess_name"), options.get("preprocess_options")
    if name == "LogAndSign":
        log = tf.maximum(tf.math.log(tf.abs(rows) + np.finfo("f").eps) / given["k"], -1)
        return tf.reshape(tf.stack([log, tf.clip_by_value(rows * np.exp(given["k"]), -1, 1)], -1), [len(rows), -1])
    if name == "Clamp":
        return tf.clip_by_value(rows, given["min_value"], given["max_value"])
    return tf.tanh(rows) if name == "tanh" else rows


def _lstm_step(options, weights, gradient, state, overwritten):
    width = int(np.prod(options.get("kernel_shape", 1)))
    rows, next_state = _features(tf.transpose(tf.reshape(gradient, [width, -1])), options), []
    for index, size in enumerate(options["layers"]):
        hidden, cell = state[index] if state else [tf.zeros([len(rows), size], tf.float64)] * 2
        layer = weights[f"lstm_{index + 1}"]
        i, j, f, o = tf.split(tf.concat([rows, hidden], 1) @ layer["w_gates"] + layer["b_gates"], 4, 1)
        forget = tf.sigmoid(f + 1)
        kept = forget * cell
        if overwritten:  # the same value, with the gradient that the other cell gives
            kept += (forget - tf.stop_gradient(forget)) * (overwritten[index][1] - cell)
        cell = kept + tf.sigmoid(i) * tf.tanh(j)
        rows = tf.tanh(cell) * tf.sigmoid(o)
        next_state.append((rows, cell))
    outputs = options["scale"] * (rows @ weights["linear"]["w"] + weights["linear"]["b"])
    return tf.reshape(tf.transpose(outputs), gradient.shape), next_state


def _step(net, weights, gradient, state, overwritten):
    options = net["net_options"]
    if net["net"] == "Sgd":
        return -options["learning_rate"] * gradient, None
    if net["net"] == "Adam":
        n, m, v = state or (0, 0, 0)
        n, m, v = n + 1, 0.9 * m + 0.1 * gradient, 0.999 * v + 0.001 * gradient**2
        return -options["learning_rate"] * m / (1 - 0.9**n) / (tf.sqrt(v / (1 - 0.999**n)) + 1e-8), (n, m, v)
    return _lstm_step(options, weights, gradient, state, overwritten)


def _unroll(case, loss_of, weights, x, states, overwritten):
    total, states = 0, dict(states)
    for t in range(case["len_unroll"]):
        with tf.GradientTape() as tape:
            tape.watch(x)
            loss = loss_of(**x)
        gradients, x, total = tape.gradient(loss, x), dict(x), total + loss
        for key, names in case["net_assignments"] or [(*case["nets"], x)]:
            for name in list(names):
                gradient = gradients[name] if case["second_derivatives"] else tf.stop_gradient(gradients[name])
                own = states.get((key, name)), None if t else overwritten.get((key, name))
                step, states[key, name] = _step(case["nets"][key], weights.get(key), gradient, *own)
                x[name] += step
    return total + loss_of(**x), x, states


def losses_on_a_square(case, steps):
    """x² from x = 1, before each step of the case's one LSTM."""
    x, state, losses = tf.ones([1], tf.float64), None, []
    for _ in range(steps):
        losses.append(float(x[0] ** 2))
        step, state = _step(case["nets"]["cw"], case["weights"]["cw"], 2 * x, state, None)
        x += step
    return losses


def training_losses(case, loss_of, start, overwrite_cells):
    """fx over 2 episodes of 3 unrolls. With `overwrite_cells`, it has the original's fault: see docs/original.md."""
    weights = {
        key: {layer: {field: tf.Variable(np.array(a)) for field, a in fields.items()} for layer, fields in own.items()}
        for key, own in case["weights"].items()
    }
    flat, losses = tf.nest.flatten(weights), []
    means, squares = [0] * len(flat), [0] * len(flat)
    for count in range(1, 7):
        if count % 3 == 1:
            x, states = start, {}
        overwritten = _unroll(case, loss_of, weights, x, states, {})[2] if overwrite_cells else {}
        with tf.GradientTape() as tape:
            total, x, states = _unroll(case, loss_of, weights, x, states, overwritten)
        losses.append(float(loss_of(**x)))
        rate = 0.01 * np.sqrt(1 - 0.999**count) / (1 - 0.9**count)
        for index, gradient in enumerate(tape.gradient(total, flat)):
            means[index] = 0.9 * means[index] + 0.1 * gradient
            squares[index] = 0.999 * squares[index] + 0.001 * gradient**2
            flat[index].assign_sub(rate * means[index] / (tf.sqrt(squares[index]) + 1e-8))
    return losses
