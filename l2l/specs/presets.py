"""Named problems, with the nets that the original trained on them."""

from collections.abc import Mapping
from typing import NamedTuple

from l2l._support.readable import Json
from l2l.nets.registry import DEFAULT_NET

NetConfigs = dict[str, dict[str, Json]]  # `{net, net_options, net_path}` by net id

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


def preset_of(spec: object) -> Preset | None:
    """Finds the preset that a problem's spec names, if any."""
    name = spec.get("name") if isinstance(spec, Mapping) else spec
    return PRESETS.get(name.replace("_", "-")) if isinstance(name, str) else None


def preset_nets(spec: object) -> NetConfigs:
    """Gives the original's nets for a problem."""
    preset = preset_of(spec)
    return preset.nets if preset else {"cw": DEFAULT_NET}


def with_options(old: Mapping[str, Json], new: Mapping[str, Json]) -> dict[str, Json]:
    """Changes a net's options by `new`. Another preprocessing doesn't inherit the old one's options."""
    kept = dict(old)
    if "preprocess_name" in new and new["preprocess_name"] != old.get("preprocess_name"):
        kept.pop("preprocess_options", None)
    return kept | dict(new)
