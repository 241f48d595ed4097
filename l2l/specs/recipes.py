"""Named ways to train. A recipe gives defaults for the settings that a run leaves out."""

from collections.abc import Mapping

from l2l._support.readable import Json
from l2l.checkpoint import pretrained
from l2l.checkpoint.legacy import defaults as version_1
from l2l.errors import unknown
from l2l.nets.registry import DEFAULT_NET
from l2l.specs.presets import preset_nets, with_options

Values = dict[str, Json]  # by setting

DEFAULT_RECIPE = "auto"
_PRETRAINED_NETS: Values = {"cw": {"net_path": pretrained.PREFIX + pretrained.DEFAULT}}

# Each is what it changes in the defaults of `TrainSettings`. None leaves the choice to the run.
RECIPES: dict[str, Values] = {
    "auto": {"net": "FeatureMLP"},
    "original": version_1.DEFAULTS,
    "recommended": version_1.DEFAULTS | version_1.RECIPES["recommended"] | {"target": None},
    "adapt": version_1.DEFAULTS | version_1.RECIPES["adapt"] | {"nets": _PRETRAINED_NETS},
}

# A PyTorch problem can't be backpropagated through, so `auto` adapts the pretrained optimizer, for the final loss.
_AUTO_IN_PYTORCH = RECIPES["adapt"] | {"target": None, "objective": "final", "log_period": 25}
_NEW_DEFAULT_NET: Values = {"net": "FeedbackMLP"}  # Other options would contradict the pretrained weights.

# With the original's k = 5, the sign of a gradient below e⁻⁵ fades to zero. Small start values give gradients near
# 1e-4, so that LSTM can't see which way to step, and stays at chance. The other options let it learn sooner.
_LSTM_OPTIONS = {
    "preprocess_name": "LogAndSign",
    "preprocess_options": {"k": 8},
    "scale": 0.1,
    "initializer": {"linear": "zeros"},
}
_LSTMS = ("CoordinateWiseDeepLSTM", "AveragingLSTM", "KernelDeepLSTM", "StandardDeepLSTM")
_LSTM_EPOCHS = 600


def completed(values: Values, is_pytorch: bool = False) -> Values:
    """Fills the recipe's values into the settings that a user wrote."""
    name = values.get("recipe", DEFAULT_RECIPE)
    if values.get("defaults_version") == 1 and values.get("recipe", "original") in list(version_1.RECIPES):
        name = values.get("recipe", "original")
        return _over(version_1.DEFAULTS | version_1.RECIPES[name], values) | {"recipe": name}
    if name not in list(RECIPES):
        raise unknown("recipe", name, RECIPES, "recipe")

    defaults = dict(RECIPES[name])
    if name == DEFAULT_RECIPE and is_pytorch:
        defaults = _over(_AUTO_IN_PYTORCH, _NEW_DEFAULT_NET if values.get("net_options") is not None else {})
    elif name == DEFAULT_RECIPE and _means_the_presets_nets(values):
        del defaults["net"]
    whole = _over(defaults, {key: value for key, value in values.items() if key != "defaults_version"})
    if name == "original" or not _has_the_originals_lstm(whole):
        return whole
    epochs = {"num_epochs": _LSTM_EPOCHS} if name == DEFAULT_RECIPE else {}
    return epochs | _with_lstm_options(whole)


def _over(defaults: Values, values: Values) -> Values:
    if values.get("net") or values.get("nets"):  # Either takes the place of both.
        defaults = {key: value for key, value in defaults.items() if key not in ("net", "nets")}
    return defaults | values


def _means_the_presets_nets(values: Values) -> bool:
    return values.get("net_options") is not None or len(preset_nets(values.get("problem", "simple"))) > 1


def _has_the_originals_lstm(values: Values) -> bool:
    """Whether the run would take an LSTM with options that neither the user nor a preset chose for its problem."""
    in_preset = preset_nets(values.get("problem", "simple"))
    if values.get("nets") is not None:
        nets = values["nets"]
        is_only_options = isinstance(nets, Mapping) and all(_is_only_options(net) for net in nets.values())
        return is_only_options and all(in_preset.get(net_id) == DEFAULT_NET for net_id in nets)
    net = values.get("net")
    if net is None or all(config["net"] == net for config in in_preset.values()):
        return DEFAULT_NET in in_preset.values()
    return getattr(net, "__name__", net) in _LSTMS


def _is_only_options(net: object) -> bool:
    return isinstance(net, Mapping) and net.keys() <= {"net_options"}


def _with_lstm_options(values: Values) -> Values:
    def merged(options: Json) -> Json:
        """Options that are malformed are left for the error that they will get."""
        return with_options(_LSTM_OPTIONS, options or {}) if isinstance(options, Mapping | None) else options

    if values.get("nets") is None:
        return values | {"net_options": merged(values.get("net_options"))}
    return values | {
        "nets": {key: {"net_options": merged(net.get("net_options"))} for key, net in values["nets"].items()}
    }
