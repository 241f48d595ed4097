"""The pretrained nets in plain NumPy, written from the equations in their docstrings. Nothing here uses l2l.

Each optimizer is called with a model's gradients and values, as lists, and returns the steps.
"""

import math
from collections import defaultdict

import numpy as np
from scipy.special import expit as sigmoid


class Averages:
    """Adam's bias-corrected means, as weighted means of all values so far."""

    def __init__(self):
        self.histories = defaultdict(list)

    def __call__(self, name, decay, value):
        history = self.histories[name, decay]
        history.append(value)
        return np.average(history, axis=0, weights=decay ** np.arange(len(history))[::-1])


def as_matrix(array):
    return array.reshape(-1, array.shape[-1] if array.ndim > 1 else 1)


def mlp(weights, x):
    for number in range(1, len(weights)):
        x = np.tanh(x @ weights[f"hidden_{number}"]["w"] + weights[f"hidden_{number}"]["b"])
    return x @ weights["linear"]["w"] + weights["linear"]["b"]


class LSTM:
    """CoordinateWiseDeepLSTM, and with `averaging_cells` AveragingLSTM."""

    def __init__(self, weights, scale, k=None, averaging_cells=0):
        self.weights, self.scale, self.k, self.averaging_cells = weights, scale, k, averaging_cells
        self.states = {}

    def with_means(self, h):
        return np.where(np.arange(h.shape[1]) < self.averaging_cells, h.mean(axis=0), h)

    def __call__(self, gradients, values):
        g = np.concatenate([gradient.ravel() for gradient in gradients])
        ends = np.cumsum([gradient.size for gradient in gradients])[:-1]
        x = g[:, None]
        if self.k:
            log = np.maximum(np.log(np.abs(g) + np.finfo(float).eps) / self.k, -1)
            x = np.column_stack([log, np.clip(g * math.exp(self.k), -1, 1)])
        for number in range(1, len(self.weights)):
            layer = self.weights[f"lstm_{number}"]
            h, c = self.states.get(number, np.zeros((2, len(g), len(layer["b_gates"]) // 4)))
            i, j, f, o = np.split(np.hstack([x, self.with_means(h)]) @ layer["w_gates"] + layer["b_gates"], 4, axis=1)
            c = sigmoid(f + 1) * c + sigmoid(i) * np.tanh(j)
            h = np.tanh(c) * sigmoid(o)
            self.states[number] = h, c
            x = np.concatenate([self.with_means(part) for part in np.split(h, ends)])
        return np.split(self.scale * (x @ self.weights["linear"]["w"] + self.weights["linear"]["b"]), ends)


class FeatureMLP:
    def __init__(self, weights, scale):
        self.weights, self.scale = weights, scale
        self.averages = defaultdict(Averages)
        self.t = 0

    def __call__(self, gradients, values):
        self.t += 1
        return [self.step(self.averages[i], as_matrix(g), as_matrix(values[i])) for i, g in enumerate(gradients)]

    def step(self, avg, g, W):
        m1, m2, v = avg("g", 0.5, g), avg("g", 0.9, g), avg("g²", 0.95, g**2)
        features = [
            *(term / np.sqrt(v) for term in (g, m1, m2)),
            np.log(v) / 10 + 1,
            W,
            *(term / np.sqrt(np.mean(term**2)) for term in (g, m2)),
            *((term - term.mean(axis=0)) / np.sqrt(v) for term in (m1, m2)),
            *(np.log(v.mean(axis, keepdims=True)) / 10 + 1 for axis in (0, 1)),
            *(np.tanh(self.t / steps - 1) for steps in (5, 20, 70)),
        ]
        o = mlp(self.weights, np.stack(np.broadcast_arrays(*features), axis=-1))
        return self.scale * (o[..., 0] - 0.3 * m2 / np.sqrt(v)) * np.exp(o[..., 1])


def orthogonalized(matrix, damping):
    if matrix.shape[1] > matrix.shape[0]:
        return orthogonalized(matrix.T, damping).T
    columns = matrix.shape[1]
    width = math.ceil(columns / math.ceil(columns / 128))
    blocks = []
    for first in range(0, columns, width):
        left, s, right = np.linalg.svd(matrix[:, first : first + width], full_matrices=False)
        s = s / (damping * np.sum(s**4) ** 0.25)
        for _ in range(4):
            s = 3.4445 * s - 4.7750 * s**3 + 2.0315 * s**5
        blocks.append(left * s @ right)
    return np.hstack(blocks)


class Tensor:
    """One variable of TensorMLP's."""

    def __init__(self, start):
        self.axes = start.ndim
        self.n, self.k = as_matrix(start).shape
        self.u = 1 / ((self.n if self.axes > 1 else 1) + 15)
        self.w0 = np.mean(start**2)
        self.m = np.zeros((self.n, self.k))
        self.avg = Averages()

    def features(self, t, g, W):
        avg, n, k, u, w0 = self.avg, self.n, self.k, self.u, self.w0
        self.v = avg("g²", 0.99, g**2)
        self.G, self.M = g / np.sqrt(self.v), self.m / np.sqrt(self.v)
        GG, MM, GM, MW, WW = map(np.mean, (self.G**2, self.M**2, self.G * self.M, self.M * W, W**2))
        self.unit = math.sqrt((w0 + u + 0.1 * WW) * min(1, 64 / min(n, k)))
        # At the first step the momentum is zero, so these three need the guards that the docstring mentions.
        MM_average, MM_slow, cosine = avg("MM", 0.9, MM), avg("MM", 0.99, MM), MW and MW / math.sqrt(MM * WW)
        GG_average = avg("GG", 0.9, GG)
        measured = [
            math.log(GG / GG_average),
            math.log(GG_average),
            0.7 * math.log(20 * MM_average + 1e-8),
            0.5 * math.log(self.v.mean() / avg("v", 0.999, self.v.mean())),
            0.5 * math.log((WW + u) / (w0 + u)),
            0.3 * math.log(w0 / u),
            avg("GM", 0.9, GM) / (MM_average + 1e-6),
            2 * avg("GM", 0.99, GM) / (MM_slow + 1e-6),
            10 * avg("cosine", 0.9, cosine),
        ]
        aspect = math.tanh(math.log(n / k) / 3) if self.axes > 1 else 0
        clocks = [2 * t / (t + 10) - 1, 2 * t / (t + 100) - 1]
        return [*np.tanh(measured), *clocks, self.axes < 2, self.axes > 2, aspect, math.log(min(n, k, 64), 8) - 1]

    def direction(self, g, o):
        self.m = self.m + (0.01 + 0.99 * sigmoid(o[1] - 2.3)) * (g - self.m)
        d = (self.m + sigmoid(o[2] - 2.2) * (g - self.m)) / np.sqrt(self.v + math.exp(2 * o[3] - 4) * self.v.mean())
        if min(self.n, self.k) == 1:
            return d
        even = orthogonalized(d, damping=math.exp(5 * sigmoid(o[4] - 1.5)))
        return even * np.linalg.norm(d) / np.linalg.norm(even)


class TensorMLP:
    def __init__(self, weights, scale):
        self.weights, self.scale = weights, scale
        self.tensors = []
        self.t = 0

    def __call__(self, gradients, values):
        self.t += 1
        self.tensors = self.tensors or [Tensor(value) for value in values]
        return list(map(self.step, self.tensors, map(as_matrix, gradients), map(as_matrix, values)))

    def step(self, tensor, g, W):
        o = mlp(self.weights, np.array(tensor.features(self.t, g, W)))
        size = self.scale * math.exp(o[0]) * tensor.unit / math.sqrt(1 + self.t / 100)
        return -size * tensor.direction(g, o)


def trained_score(W):
    tall = as_matrix(W) if len(as_matrix(W)) >= as_matrix(W).shape[1] else as_matrix(W).T
    n, k = tall[:, :256].shape
    if k < 2:
        return 0.0
    overlap = (n - 1) * np.mean(np.corrcoef(tall[:, :256].T)[~np.eye(k, dtype=bool)] ** 2)
    excess = max(overlap - 1 - 8 / k, 0)
    return excess / (excess + 0.1)


def bound(x, b):
    return b * math.tanh(x / b)


class HorizonTensor(Tensor):
    """One variable of HorizonMLP's."""

    def __init__(self, start):
        super().__init__(start)
        self.s = trained_score(start)
        self.weight = math.sqrt(self.n * self.k) * (1 if min(self.n, self.k) > 1 else 1e-3)
        self.D = np.zeros((self.n, self.k))
        self.a = 0.0
        self.shared = [self.s] + [0.0] * 15

    def features(self, t, g, W):
        of_tensor_mlp = super().features(t, g, W)
        v, DD, GD = self.v.mean(), np.mean(self.D**2), np.mean(self.G * self.D)
        if t <= 20:
            self.early_v = v
        measured = [
            0.3 * math.log(v / self.early_v),
            0.7 * math.log(2 * np.sqrt(self.v).mean() ** 2 / v),
            0.3 * math.log(10 * DD / self.unit**2 + 1e-8),
            30 * self.avg("GD", 0.98, GD and GD / math.sqrt(DD)),
            30 * self.avg("MW", 0.98, np.mean(self.M * W) / math.sqrt(np.mean(W**2))),
            self.a,
        ]
        features = [self.s, *np.tanh(measured), *of_tensor_mlp]
        self.shared = features[:16]
        return features


class HorizonMLP(TensorMLP):
    def __init__(self, weights, scale, horizon=0):
        super().__init__(weights, scale)
        self.horizon = horizon

    def __call__(self, gradients, values):
        self.tensors = self.tensors or [HorizonTensor(value) for value in values]
        weights = [tensor.weight for tensor in self.tensors]
        self.model = np.average([tensor.shared for tensor in self.tensors], axis=0, weights=weights)
        return super().__call__(gradients, values)

    def step(self, tensor, g, W):
        t, T, is_vector = self.t, self.horizon, tensor.axes < 2
        left = 1 - (t - 1) / T if t <= T else 0.7 * (1 + (t - 1) / 100) ** -0.25 * (1 - T / t)
        features = [*tensor.features(t, g, W), *self.model, 2 * t / (t + 1000) - 1, 2 * left - 1]
        o = mlp(self.weights, np.array(features))

        trained = self.model[0] ** 2 if is_vector else (2 * self.model[0] ** 2 + tensor.s) / 3
        rate = self.scale * min(t / 20, 1) * left * (1 + t / 100) ** -0.25 * math.exp(-2.5 * trained)
        tensor.a += (bound(o[5], 1.5) - tensor.a) / 50
        size = rate * math.exp(tensor.a + bound(o[0], 1.2)) * tensor.unit
        decay = 0.01 * rate * math.exp(bound(2 * o[6], 5) - 2 * trained - 2 * is_vector)
        pull = 3 / (t + 50) * (math.exp(bound(o[7], 3)) - 1) / 2
        step = -size * tensor.direction(g, o) - decay * W - pull * tensor.D
        tensor.D = (1 - 3 / (t + 50) * (1 - trained)) * tensor.D + step
        return step


def inverse_root(gram):
    eigenvalues, vectors = np.linalg.eigh(gram)
    root, low = 1, 0.03
    for _ in range(5):
        a = math.sqrt(3 / (1 + low + low**2))
        F = (3 * a - a**3 * eigenvalues) / 2
        root, eigenvalues, low = root * F, F * eigenvalues * F, low * (3 * a - a**3 * low**2) / 2
    return vectors * root @ vectors.T


def orth(Y):
    Y = Y / (np.linalg.norm(Y) or 1)
    return Y @ inverse_root(Y.T @ Y)


def evened(X, damping):
    r = min(16, *X.shape)
    omega = np.arange(X.shape[1])[:, None] % r == np.arange(r)
    V = orth(X.T @ X @ omega)
    level = 0.7 * np.linalg.norm(X) / math.sqrt(min(X.shape))
    return X + (level * orth(X @ V) - X @ V) @ V.T / (1 + (damping / 0.1) ** 2)


class Whitener:
    def __init__(self, rows):
        width = math.ceil(rows / math.ceil(rows / 32))
        self.blocks = [slice(first, first + width) for first in range(0, rows, width)]
        self.gram, self.root = np.zeros((rows, rows)), np.eye(rows)

    def refit(self, X, damping):
        self.gram = 0.7 * self.gram + 0.3 * X @ X.T / (np.sum(X**2) or 1)
        for block in self.blocks:
            gram = self.gram[block, block] / (np.linalg.norm(self.gram[block, block]) or 1)
            self.root[block, block] = inverse_root((gram + damping * np.eye(len(gram))) / (1 + damping))


def factor(x, b):
    return math.exp(bound(x, b))


def bounded_log(x, most):
    return math.tanh(0.3 * math.log(x / (1 + x / most) + 0.001))


class FeedbackTensor:
    """One variable of FeedbackMLP's."""

    def __init__(self, start):
        self.axes = start.ndim
        self.A = as_matrix(start).copy()
        self.n, self.k = n, k = self.A.shape
        self.is_table = self.axes == 2 and n > max(1024, 4 * k)
        self.L = Whitener(n) if min(n, k) > 1 and not self.is_table else None
        self.R = Whitener(k) if min(n, k) > 1 else None
        self.m, self.v = np.zeros((2, n, k))
        self.s = trained_score(start)
        self.w0 = self.mean_square(self.A)
        self.weight = math.sqrt(n * k) * (1 if min(n, k) > 1 else 1e-3)
        self.avg = Averages()
        self.shared, self.slope, self.I, self.highest, self.epsilon = [self.s] + [0] * 5, 0, 0, -math.inf, 0.01
        self.decays, self.last_steps = [], np.zeros(n, int)

    def mean_square(self, W):
        return np.mean(W**2) if self.axes > 1 else 1 / np.mean(1 / (W**2 + 1 / 16)) - 1 / 16

    def rows(self, g):
        return g.any(axis=1) if self.is_table else np.ones(self.n, bool)

    def sure(self, name, decay, x, y=0):
        return self.avg(name, decay, x) / math.sqrt(self.avg(name + "²", 0.95, x**2 + y) or 1)

    def review(self, net, c, g, W, h):
        has_validation, n, k = h is not None, self.n, self.k
        hW, hD = (np.sum(h * W), np.sum(h * (W - self.A))) if has_validation else (0, 0)
        rows = self.rows(g)
        g, W, D, r = g[rows], W[rows], (W - self.A)[rows], rows.sum()
        span = net.horizon if c < net.horizon else 2 * c + 1000
        pace = 1 / math.sqrt(1000 * span)
        M = (self.m / np.sqrt(self.v / (1 - 0.99 ** max(c, 1)) + self.epsilon))[rows]
        u, w, size = 1 / ((r if self.axes > 1 else 1) + 15), self.mean_square(W), np.abs(g).mean()

        e = self.sure("S", 0.8, net.S)
        x1 = self.sure("x1", 0.9, np.sum(g * W) / size / (np.linalg.norm(W) or 1), 0.01)
        x2 = self.sure("x2", 0.9, np.sum(g * D) / size / (np.linalg.norm(D) or 1))
        x3, x4 = self.sure("x3", 0.9, hW, net.S**2), self.sure("x4", 0.9, hD)
        present = self.avg("size", 0.8, math.log(size))
        self.highest = max(self.highest, present)
        fall, power = math.tanh(0.3 * (self.highest - present)), bounded_log(20 * np.mean(M**2), 100)
        aspect = math.tanh(math.log(n / k) / 3) if self.axes > 1 else 0
        features = [
            *(self.axes < 2, self.axes > 2, aspect, math.log(min(n, k, 64), 8) - 1, self.s),
            *(bounded_log(self.w0 / u, 1000), bounded_log((w + u) / (self.w0 + u), 100), bounded_log(n / r, 50)),
            bounded_log(sum(tensor.axes > 1 for tensor in net.tensors) / 6, 3),
            bounded_log(sum(tensor.weight for tensor in net.tensors) / 400, 6),
            *(bounded_log(span / 1000, 10), power, fall, x1, x2, x3, x4, e, *net.bars),
            *(self.I / 6, not has_validation, 2 * c / span - 1, 100 / (c + 100)),
        ]
        o = mlp(net.weights, np.array(features + ([0] * 28 if has_validation else features)))

        self.I = np.clip(self.I + has_validation * 700 * pace * (e + 0.05 + 0.3 * o[7]), -3, 6)
        trained = net.bars[0] ** 2 if self.axes < 2 else (2 * net.bars[0] ** 2 + self.s) / 3
        share = math.exp(-2 * trained - 2 * (self.axes < 2))
        unit = math.sqrt((self.w0 + u + 0.1 * w) * min(1, 64 / min(n, k)))
        self.size = factor(o[0], 3) * math.exp(-2 * trained) * unit
        self.mu, self.epsilon = 0.1 * factor(o[1], 1.6), 0.01 * factor(3 * o[2], 6)
        self.decay = 0.01 * factor(2 * o[3], 5) * share * math.exp(self.I + e)
        self.shrinkage = factor(2 * o[4], 4) * share * pace * max(e, 0)
        self.pull = 3 / (c + 50) * (factor(1.5 * o[5], 3) - 1) / 2
        self.damping = damping = 0.03 * factor(3 * o[6], 5) * (n / r) ** 2
        self.A[rows] += 21 / (c + 50) * (1 - trained) * D
        if self.R:
            self.R.refit((self.L.root @ M if self.L else M).T, damping)
        if self.L:
            self.L.refit(M @ self.R.root, damping)
        self.shared, self.slope = [self.s, power, fall, x1, x2, has_validation * (x4 - x2)], share * hW

    def step(self, t, rate, g, W):
        rows = self.rows(g)
        size = np.abs(g[rows]).mean()
        G = g[rows] / size * np.clip(size / math.exp(self.avg("scale", 0.98, math.log(size))), 1 / 100, 3)
        j = t - self.last_steps[rows, None]
        self.last_steps[rows] = t
        self.m[rows] = m = self.m[rows] + (1 - (1 - self.mu) ** j) * (G - self.m[rows])
        self.v[rows] = v = 0.99**j * self.v[rows] + 0.01 * G**2
        d = (m + self.mu * (G - m)) / np.sqrt(v / (1 - 0.99**t) + self.epsilon)
        if self.R:
            whitened = d @ self.R.root if self.is_table else evened(self.L.root @ d @ self.R.root, self.damping)
            d = whitened * np.linalg.norm(d) / np.linalg.norm(whitened)
        self.decays.append(rate * self.decay + self.shrinkage)
        exponent = np.cumsum(self.decays[::-1])[j - 1]
        step = np.zeros_like(W)
        step[rows] = np.expm1(-exponent) * W[rows] - rate * self.size * d - self.pull * (W - self.A)[rows]
        return step * (self.v > 0)


class FeedbackMLP:
    """Its call also takes the validation gradients, if there are any."""

    def __init__(self, weights, scale, horizon=0):
        self.weights, self.scale, self.horizon = weights, scale, horizon
        self.tensors = []
        self.t = 0

    def __call__(self, gradients, values, validation_gradients=None):
        self.t += 1
        t, T = self.t, self.horizon
        self.tensors = self.tensors or [FeedbackTensor(value) for value in values]
        gradients, values = list(map(as_matrix, gradients)), list(map(as_matrix, values))
        if t % 7 == 1:
            weights = [tensor.weight for tensor in self.tensors]
            self.bars = np.average([tensor.shared for tensor in self.tensors], axis=0, weights=weights)
            self.S = sum(tensor.slope for tensor in self.tensors)
            for i, tensor in enumerate(self.tensors):
                h = as_matrix(validation_gradients[i]) if validation_gradients else None
                tensor.review(self, t - 1, gradients[i], values[i], h)
        left = 1 - (t - 1) / T if t <= T else 0.7 * (1 + (t - 1) / 100) ** -0.25 * (1 - T / t)
        rate = self.scale * min(t / 10, 1) * left * (1 + (t - 1) / 100) ** -0.25
        return [tensor.step(t, rate, gradients[i], values[i]) for i, tensor in enumerate(self.tensors)]
