"""The settings of `l2l train` and `l2l evaluate`. Each is a flag, and each of train's is also a sweep's key."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from l2l._support.validation import Count, Positive, Settings, Whole, parse
from l2l.errors import UserError, unknown
from l2l.experiment.presets import RECIPES
from l2l.meta.options import Backend, Length, TrainingOptions, UnrollOptions


class ProblemSettings(Settings):
    problem: Any = Field("simple", description="A preset, package.module:function, {name, options} or {family}.")
    mode: Literal["train", "test"] | None = Field(None, description="The data's split to optimize on; train if unset.")
    data_dir: Path | None = Field(None, description="Where data sets are; L2L_DATA_DIR if unset.")
    num_steps: Length = Field(100, description="Steps in an episode.")
    seed: Whole = Field(0, description="Fixes the episodes and the nets' start weights.")
    nets: Any = Field(None, description="{net id: {net, net_options, net_path}}, in place of the preset's.")
    net: Any = Field(None, description="The class of a single net, in place of the preset's.")
    net_options: Any = Field(None, description="Options to change on the nets, such as '{layers: [10]}'.")
    net_assignments: Any = Field(None, description="{net id: [variable names or patterns]}.")


class TrainSettings(TrainingOptions, ProblemSettings):
    recipe: str = Field("original", description="Defaults for the other settings: original, recommended or fine-tune.")
    save_path: Path | None = Field(None, description="The folder for the best nets; one under runs/ if unset.")
    num_epochs: Count = Field(10000, description="Episodes to train on.")
    unroll_length: Length = Field(20, description="Steps that one meta-gradient covers.")
    learning_rate: Positive = Field(0.001, description="The rate of the optimizer that trains the nets.")
    schedule: Literal["constant", "linear", "cosine"] = Field(
        "constant", description="How that rate falls to zero; linear holds it for the first half."
    )
    first_num_steps: Length | None = Field(None, description="Episodes grow from this to num_steps over half the run.")
    log_period: Count = Field(100, description="Episodes between lines of progress.")
    evaluation_period: Count = Field(1000, description="Episodes between evaluations.")
    evaluation_epochs: Count = Field(20, description="Episodes in an evaluation.")
    evaluation_problem: Any = Field(None, description="A held-out problem to choose the best weights on.")


class EvaluateSettings(ProblemSettings):
    path: str | None = Field(None, description="A folder of nets, a sweep's folder or pretrained:NAME.")
    optimizer: str | None = Field(
        None, description="Only these, by commas: L2L, SGD, Nesterov, RMSprop, Adam, Adam+decay."
    )
    learning_rate: Positive | None = Field(None, description="A rate for the baselines, in place of tuning.")
    num_epochs: Count = Field(100, description="Episodes to evaluate on.")
    tuning_epochs: Count = Field(5, description="Other episodes, on which the baselines are tuned.")
    backend: Backend = UnrollOptions.model_fields["backend"]  # type: ignore[assignment]


def train_settings(values: Mapping[str, Any]) -> TrainSettings:
    values = {str(key).replace("-", "_"): value for key, value in values.items()}
    if not isinstance(recipe := values.get("recipe", "original"), str) or recipe not in RECIPES:
        raise unknown("recipe", recipe, RECIPES, "recipe")
    replaced = {"net", "nets"} if values.get("net") or values.get("nets") else set()
    defaults = {key: value for key, value in RECIPES[recipe].items() if key not in replaced}
    settings = parse(TrainSettings, defaults | values)
    if (settings.first_num_steps or 0) > settings.num_steps:
        raise UserError(
            f"should be at most num_steps ({settings.num_steps}); got {settings.first_num_steps}", "first_num_steps"
        )
    return settings
