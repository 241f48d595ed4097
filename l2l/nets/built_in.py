"""The built-in nets as Sonnet modules: their options, their defaults and their start weights."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import sonnet as snt

from l2l._support.naming import flattened
from l2l.nets.arrays import name_of
from l2l.nets.initializers import Initializer, initial_weights, with_output_default
from l2l.nets.rule_net import RuleNet, RuleOption
from l2l.nets.rules import averaging, classic, feature_mlp, lstm, rnnprop
from l2l.nets.rules.arrays import Elementwise
from l2l.nets.rules.layered import StackRule
from l2l.nets.rules.steered import horizon_mlp, tensor_mlp

_FEATURE_MLP_OUTPUT_STDDEV = 0.01  # so that it begins as Adam


class _StackNet(RuleNet):
    scale = RuleOption()

    def __init__(self, rule: StackRule, initializer: Initializer, name: str | None) -> None:
        super().__init__(rule, flattened(initial_weights(initializer, rule.shapes)), name)


class _DeepLSTM(_StackNet):
    _new_rule: Callable[..., StackRule] = lstm.CoordinateWiseDeepLSTM

    def __init__(
        self,
        layers: Sequence[int] = (20, 20),
        preprocess_name: str | Elementwise = "identity",
        preprocess_options: Mapping[str, float] | None = None,
        scale: float = 1.0,
        initializer: Initializer = None,
        name: str | None = None,
    ) -> None:
        preprocess_name = name_of(preprocess_name) or preprocess_name
        rule = self._new_rule(
            layers=layers, preprocess_name=preprocess_name, preprocess_options=preprocess_options, scale=scale
        )
        super().__init__(rule, initializer, name)


class CoordinateWiseDeepLSTM(_DeepLSTM):
    """The LSTM of Andrychowicz et al. (2016), arXiv:1606.04474: step = scale · linear(LSTMs(preprocess(g))).

    It treats each coordinate alone, so it takes a variable of any shape.

    Args:
        layers: The LSTM layers' sizes. It may be empty.
        preprocess_name: `identity`, `Clamp`, `LogAndSign`, or an element-wise function or its name.
        preprocess_options: `min_value` and `max_value` for Clamp, and `k` for LogAndSign.
        scale: Multiplies the step.
        initializer: The start weights.
        name: The module's name.
    """


class AveragingLSTM(_DeepLSTM):
    """CoordinateWiseDeepLSTM with global averaging cells: the LSTM+GAC of Andrychowicz et al. (2016).

    Such a cell gives the next layer its mean over the variable, and the next step its mean over all variables.

    Args:
        layers: The LSTM layers' sizes.
        averaging_cells: How many of each layer's cells are averaged.
        **options: The others of CoordinateWiseDeepLSTM.
    """

    def __init__(self, layers: Sequence[int] = (20, 20), averaging_cells: int = 5, **options: Any) -> None:
        self._new_rule = partial(averaging.AveragingLSTM, averaging_cells=averaging_cells)
        super().__init__(layers, **options)


class StandardDeepLSTM(_DeepLSTM):
    """An LSTM that treats each row of a matrix.

    Args:
        output_size: The matrix's number of columns.
        layers: The LSTM layers' sizes.
        **options: The others of CoordinateWiseDeepLSTM.
    """

    def __init__(self, output_size: int, layers: Sequence[int] = (20, 20), **options: Any) -> None:
        self._new_rule = partial(lstm.StandardDeepLSTM, output_size)
        super().__init__(layers, **options)


class KernelDeepLSTM(_DeepLSTM):
    """An LSTM that treats each (input, output) channel pair of a convolution's filter.

    Args:
        kernel_shape: The filter's height and width.
        layers: The LSTM layers' sizes.
        **options: The others of CoordinateWiseDeepLSTM.
    """

    kernel_shape = RuleOption()

    def __init__(self, kernel_shape: Sequence[int], layers: Sequence[int] = (20, 20), **options: Any) -> None:
        self._new_rule = partial(lstm.KernelDeepLSTM, kernel_shape)
        super().__init__(layers, **options)


class RNNprop(_StackNet):
    """The optimizer of Lv, Jiang and Li (2017), arXiv:1703.03633.

    For each coordinate, step = scale · tanh(linear(LSTMs(ELU layer(g/√v̂, m̂/√v̂)))).

    Args:
        layers: The LSTM layers' sizes.
        input_size: The ELU layer's size.
        beta1: The decay of m, the gradient's mean.
        beta2: The decay of v, its mean square.
        scale: The largest step.
        initializer: The start weights.
        name: The module's name.
    """

    beta1 = RuleOption()
    beta2 = RuleOption()

    def __init__(
        self,
        layers: Sequence[int] = (20, 20),
        input_size: int = 20,
        beta1: float = 0.95,
        beta2: float = 0.95,
        scale: float = 0.1,
        initializer: Initializer = None,
        name: str | None = None,
    ) -> None:
        super().__init__(rnnprop.RNNprop(layers, input_size, beta1, beta2, scale), initializer, name)


class FeatureMLP(_StackNet):
    """A tanh MLP on 14 features of each coordinate, after Metz et al. (2019), arXiv:1810.10180.

    step = scale · (o₁ − 0.3 · m̂/√v̂) · exp(o₂). Its outputs o start near zero, so it begins as Adam.

    Args:
        layers: The hidden layers' sizes.
        scale: Multiplies the step.
        initializer: The start weights.
        name: The module's name.
    """

    def __init__(
        self,
        layers: Sequence[int] = (16, 16),
        scale: float = 0.05,
        initializer: Initializer = None,
        name: str | None = None,
    ) -> None:
        small = snt.initializers.TruncatedNormal(stddev=_FEATURE_MLP_OUTPUT_STDDEV)
        super().__init__(feature_mlp.FeatureMLP(layers, scale), with_output_default(initializer, small), name)


class TensorMLP(_StackNet):
    """A tanh MLP that runs once for each tensor, as in VeLO (Metz et al., 2022, arXiv:2211.09760).

    step = −scale · size · unit · (1 + t/100)^−½ · orthogonalized(m/√v̂), keeping the RMS of m/√v̂, as in Celo2. `unit`
    is about the variable's RMS at the start. The MLP sets `size`, the momentum's decay, the share of the newest
    gradient, an ε for √v̂, and how far to orthogonalize. Its outputs start at zero.

    Args:
        layers: The hidden layers' sizes.
        scale: Multiplies the step.
        initializer: The start weights.
        name: The module's name.
    """

    def __init__(
        self,
        layers: Sequence[int] = (16,),
        scale: float = 0.1,
        initializer: Initializer = None,
        name: str | None = None,
    ) -> None:
        super().__init__(tensor_mlp.TensorMLP(layers, scale), with_output_default(initializer, "zeros"), name)


class HorizonMLP(_StackNet):
    """TensorMLP's step, made for held-out loss. It is the net of `general-2`.

    Its steps warm up, and fall to zero at `context.horizon` if it is told one. They are smaller on weights that look
    trained. Its MLP also sees each feature's mean over the model, and also sets a slow gain, a weight decay, and a pull
    toward an average of the past values. Its outputs start at zero.

    Args:
        layers: The hidden layers' sizes.
        scale: Multiplies the step.
        initializer: The start weights.
        name: The module's name.
    """

    def __init__(
        self,
        layers: Sequence[int] = (24,),
        scale: float = 0.15,
        initializer: Initializer = None,
        name: str | None = None,
    ) -> None:
        super().__init__(horizon_mlp.HorizonMLP(layers, scale), with_output_default(initializer, "zeros"), name)


class Sgd(RuleNet):
    """Gradient descent: step = −learning_rate · g.

    Args:
        learning_rate: At least 0.
        name: The module's name.
    """

    learning_rate = RuleOption()

    def __init__(self, learning_rate: float = 0.001, name: str | None = None) -> None:
        super().__init__(classic.Sgd(learning_rate), name=name)


class Adam(RuleNet):
    """Adam (Kingma and Ba, 2015, arXiv:1412.6980): step = −learning_rate · m̂ / (√v̂ + ε).

    Args:
        learning_rate: At least 0.
        beta1: The decay of m, the gradient's mean.
        beta2: The decay of v, its mean square.
        epsilon: ε.
        name: The module's name.
    """

    learning_rate = RuleOption()
    beta1 = RuleOption()
    beta2 = RuleOption()
    epsilon = RuleOption()

    def __init__(
        self,
        learning_rate: float = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        name: str | None = None,
    ) -> None:
        super().__init__(classic.Adam(learning_rate, beta1, beta2, epsilon), name=name)
