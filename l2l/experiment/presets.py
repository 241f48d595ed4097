"""Named problems with their nets, and named ways to train."""

from typing import NamedTuple

from l2l._support.readable import Json
from l2l.meta.options import DEFAULT_NET

NetConfigs = dict[str, dict[str, Json]]  # `{net, net_options, net_path}` by net id

_WHOLE_EPISODES = 1_000_000  # as an unroll's length
_CONVOLUTIONS = ["conv*/w"]
_THE_REST = ["*/b", "*/beta", "mlp/*"]
_ZERO = {"net": "CoordinateWiseDeepLSTM", "net_options": {"layers": (), "initializer": "zeros"}}
_KERNEL = {"net": "KernelDeepLSTM", "net_options": DEFAULT_NET["net_options"] | {"kernel_shape": (5, 5)}}


class Preset(NamedTuple):
    """A problem, with the nets that the original trained on it."""

    function: str  # in `problems`
    nets: NetConfigs
    net_assignments: dict[str, list[str]] | None = None


PRESETS = {
    "simple": Preset("simple", {"cw": _ZERO}),
    "simple-multi": Preset(
        "simple_multi_optimizer",
        {"cw": _ZERO, "adam": {"net": "Adam", "net_options": {"learning_rate": 0.1}}},
        {"cw": ["x_0"], "adam": ["x_1"]},
    ),
    "quadratic": Preset("quadratic", {"cw": {"net": "CoordinateWiseDeepLSTM", "net_options": {"layers": (20, 20)}}}),
    "digits": Preset("digits", {"cw": DEFAULT_NET}),
    "mnist": Preset("mnist", {"cw": DEFAULT_NET}),
    "fashion-mnist": Preset("fashion_mnist", {"cw": DEFAULT_NET}),
    "cifar": Preset("cifar10", {"cw": DEFAULT_NET}),
    "cifar-multi": Preset(
        "cifar10", {"conv": DEFAULT_NET, "fc": DEFAULT_NET}, {"conv": _CONVOLUTIONS, "fc": _THE_REST}
    ),
    "cifar-kernel": Preset("cifar10", {"conv": _KERNEL, "fc": DEFAULT_NET}, {"conv": _CONVOLUTIONS, "fc": _THE_REST}),
    "neural-gpu": Preset("neural_gpu", {"cw": DEFAULT_NET}),
}

# A recipe gives defaults for the settings that a run leaves out.
RECIPES: dict[str, dict[str, Json]] = {
    "original": {},
    "recommended": {
        "net": "FeatureMLP",
        "second_derivatives": True,
        "objective": "log",
        "clip_norm": 1.0,
        "learning_rate": 0.003,
        "schedule": "linear",
        "num_epochs": 300,
        "evaluation_period": 25,
        "evaluation_epochs": 10,
        "log_period": 50,
    },
    "fine-tune": {
        "nets": {"cw": {"net_path": "pretrained:general"}},
        "estimator": "nres",
        "sigma": 0.06,
        "unroll_length": _WHOLE_EPISODES,
        "objective": "log",
        "clip_norm": 1.0,
        "learning_rate": 0.01,
        "schedule": "linear",
        "num_epochs": 100,
        "evaluation_period": 20,
        "evaluation_epochs": 6,
        "log_period": 20,
    },
    "adapt": {
        "nets": {"cw": {"net_path": "pretrained:general-2"}},
        "target": "validation",
        "estimator": "nres",
        "sigma": 0.05,
        "unroll_length": _WHOLE_EPISODES,
        "objective": "early_stopping",
        "clip_differences": 0.1,
        "scale_differences": True,
        "learning_rate": 0.01,
        "schedule": "linear",
        "num_epochs": 200,
        "evaluation_period": 50,
        "evaluation_epochs": 10,
        "log_period": 50,
    },
}
