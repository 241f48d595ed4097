"""The settings of `l2l train`, `evaluate` and `benchmark`. Each is a flag, and train's are also a sweep's keys."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, Self

import optree
from pydantic import Field, PrivateAttr

from l2l._support.validation import Count, Positive, Settings, Whole, parse
from l2l.errors import UserError
from l2l.specs import recipes
from l2l.sweep.spec import DEFAULTS_VERSION, WORKER_SETTINGS
from l2l.tasks.base import PYTORCH
from l2l.tasks.options import (
    Backend,
    Length,
    Target,
    TrainingOptions,
    UnrollOptions,
    check_particle_options,
    check_recorded_steps,
)

LEARNED = "L2L"  # the label of a learned optimizer that has no other
TUNING_EPOCHS = 5
MAX_WORKERS = 4096


class ProblemSettings(Settings):
    """The settings of train and evaluate. Those of type `Any` are structures, and are checked where they are used."""

    problem: Any = Field("simple", description="A preset, package.module:function, {name, options} or {family}.")
    mode: Literal["train", "test"] | None = Field(None, description="The data's split to optimize on; train if unset.")
    data_dir: Path | None = Field(None, description="Where data sets are; L2L_DATA_DIR if unset.")
    target: Target | None = Field(None, description="The loss to lower; if unset, validation if the problem has one.")
    num_steps: Length = Field(100, description="Steps in an episode.")
    seed: Whole = Field(0, description="Fixes the episodes and the nets' start weights.")
    nets: Any = Field(None, description="{net id: {net, net_options, net_path}}, in place of the preset's.")
    net: Any = Field(None, description="The class of a single net, in place of the preset's.")
    net_options: Any = Field(None, description="Options to change on the nets, such as '{layers: [10]}'.")
    net_assignments: Any = Field(None, description="{net id: [variable names or patterns]}.")

    @property
    def validates(self) -> bool:
        """Whether the target is the validation loss."""
        return self.target == "validation"


class TrainSettings(ProblemSettings, TrainingOptions):  # type: ignore[misc]
    """The settings of `l2l train`. The defaults are those of the recipe `auto`."""

    recipe: str = Field("auto", description="Defaults for the rest: auto, original, recommended or adapt.")
    defaults_version: Count = Field(DEFAULTS_VERSION, le=DEFAULTS_VERSION, exclude=True)  # A stored run keeps its own.
    second_derivatives: bool | None = Field(  # type: ignore[assignment]
        None, description="Differentiate through the problem's gradients; if unset, where the problem allows it."
    )
    descent: Literal["adam", "soap"] | None = Field(  # type: ignore[assignment]
        None, description="The optimizer that trains the nets; if unset, soap for backpropagation and small layers."
    )
    # It is below any usual norm, so that every unroll has an equal say, whatever the size or the sign of its losses.
    clip_norm: Positive | None = Field(0.001, description="The largest norm of a meta-gradient.")
    save_path: Path | None = Field(None, description="The folder for the best nets; one under runs/ if unset.")
    num_epochs: Count = Field(300, description="Episodes to train on.")
    unroll_length: Length = Field(20, description="Steps that one meta-gradient covers.")
    learning_rate: Positive = Field(0.003, description="The rate of the optimizer that trains the nets.")
    schedule: Literal["constant", "linear", "cosine"] = Field(
        "linear", description="How that rate falls to zero; linear holds it for the first half."
    )
    first_num_steps: Length | None = Field(None, description="Episodes grow from this to num_steps over half the run.")
    min_num_steps: Length | None = Field(None, description="Draws each episode's length between this and num_steps.")
    stagger: bool = Field(False, description="Keep the episodes of an update at different points of their runs.")
    log_period: Count = Field(25, description="Episodes between lines of progress.")
    evaluation_period: Count = Field(25, description="Episodes between evaluations.")
    evaluation_epochs: Count = Field(10, description="Episodes in an evaluation.")
    evaluation_problem: Any = Field(None, description="A held-out problem to choose the best weights on.")
    workers: Count | None = Field(None, le=MAX_WORKERS, description="Processes to run episodes in, of one core each.")
    executor: Literal["local", "ray"] = Field("local", description="Where the workers run.")
    address: str | None = Field(None, description="The address of a running Ray cluster.")
    worker_memory: Positive | None = Field(None, description="The GiB past which a worker is replaced.")

    _written: dict[str, object] = PrivateAttr(default_factory=dict)  # what the recipe's defaults were filled into
    _last_epoch: float = PrivateAttr(math.inf)

    def ending_by(self, epoch: float) -> Self:
        """Shortens the run, and with it the schedule, if it would go on past this epoch."""
        shortened = self.model_copy(update={"num_epochs": math.ceil(min(self.num_epochs, epoch))})
        shortened._last_epoch = epoch
        return shortened

    @property
    def has_workers(self) -> bool:
        """Whether other processes run the episodes."""
        return bool(self.workers or self.address or self.executor == "ray")


class EvaluateSettings(ProblemSettings):
    """The settings of `l2l evaluate`."""

    problem: Any = Field(None, description="As for train. If unset, the problem that the run at --path was trained on.")
    path: str | Path | None = None
    baselines: Any = Field(
        None,
        description="Names by commas, or {label: name or package.module:function}. If unset: SGD, Nesterov, RMSprop, "
        "Adam, Adam+decay, AdamW, Muon and general-3. There are also AdamW+average, ScheduleFree and Prodigy.",
    )
    optimizer: str | None = Field(None, description="Only these, by commas: L2L, other labels, or baselines' names.")
    against: str | None = Field(None, description="The label to take differences from; the best baseline if unset.")
    traces: bool = False
    learning_rate: Positive | None = Field(None, description="A rate for the baselines, in place of tuning.")
    num_epochs: Count = Field(100, description="Episodes to evaluate on.")
    tuning_epochs: Count = Field(TUNING_EPOCHS, description="Other episodes, on which the baselines are tuned.")
    checks: Count | None = Field(
        None, description="Measure only at this many evenly spaced steps, which is faster, and report the best too."
    )
    backend: Backend = UnrollOptions.model_fields["backend"]  # type: ignore[assignment]


class BenchmarkSettings(Settings):
    """The settings of `l2l benchmark`."""

    suite: Any = Field("quick", description="quick, development, held-out, or package.module:name of your own tasks.")
    tasks: str | list[str] | None = Field(None, description="Only these tasks of the suite, by commas.")
    rivals: str | list[str] = Field("AdamW,Muon,AdamW+average", description="The tuned baselines, by commas.")
    learning_rate: Positive | None = Field(None, description="A rate for your optimizer, in place of tuning.")
    feedback: bool = Field(True, description="Whether learned optimizers get validation feedback.")
    equal_time: bool = Field(False, description="Give learned optimizers the time of an AdamW run, and not its steps.")
    save_path: Path | None = Field(None, description="The folder for results; one under runs/benchmark if unset.")
    data_dir: Path | None = Field(None, description="Where data sets are; L2L_DATA_DIR if unset.")
    workers: Count | None = Field(None, le=MAX_WORKERS, description="Processes of one core each; all cores if unset.")
    executor: Literal["local", "ray"] = Field("local", description="Where the workers run.")
    address: str | None = Field(None, description="The address of a running Ray cluster.")


def train_settings(written: Mapping[str, object], framework: str | None = None) -> TrainSettings:
    """Checks the settings that flags or a sweep's config give, with the recipe's defaults for the rest.

    The recipe `auto` depends on the problem's framework. Until that is known, it has TensorFlow's values.
    """
    values = {str(key).replace("-", "_"): value for key, value in written.items()}
    settings = parse(TrainSettings, recipes.completed(values, is_pytorch=framework == PYTORCH))
    settings._written = values
    for name in ("first_num_steps", "min_num_steps"):
        steps = getattr(settings, name)
        if steps and steps > settings.num_steps:
            raise UserError(f"should be at most num_steps ({settings.num_steps}); got {steps}", name)
    if settings.stagger:
        _check_stagger(settings)
    if framework is None and settings.recipe == recipes.DEFAULT_RECIPE and "estimator" not in values:
        return settings  # What follows depends on the estimator.
    check_particle_options(settings)
    if settings.estimator == "backprop":
        check_recorded_steps(min(settings.unroll_length, settings.num_steps), "unroll_length")
    return settings


def for_framework(settings: TrainSettings, framework: str) -> TrainSettings:
    """Fills in the recipe's defaults again, now that the problem's framework is known."""
    return train_settings(settings._written, framework).ending_by(settings._last_epoch)


def lasting_settings(config: Mapping[str, object]) -> list[dict[str, object]]:
    """Picks all settings that decide the result of a sweep's trial, whichever recipe or default gives them.

    A user's problem may be in either framework, so it has the settings for each.
    """
    frameworks = [None] if _is_built_in(config.get("problem")) else [None, PYTORCH]
    return [
        {name: value for name, value in train_settings(config, framework) if name not in {"recipe", *WORKER_SETTINGS}}
        for framework in frameworks
    ]


def _is_built_in(problem: object) -> bool:
    """Whether a problem's spec names none of the user's code."""
    leaves = optree.tree_leaves(problem)
    return all(isinstance(leaf, int | float) or (isinstance(leaf, str) and ":" not in leaf) for leaf in leaves)


def _check_stagger(settings: TrainSettings) -> None:
    if settings.episodes_per_update == 1 or settings.unroll_length >= settings.num_steps:
        raise UserError("needs episodes_per_update above 1, and an unroll_length below num_steps", "stagger")
    if settings.first_unroll_weight != 1:
        raise UserError("weighs whole updates, and with stagger none is all first unrolls", "first_unroll_weight")
