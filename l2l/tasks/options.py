"""The options of an unroll and of its meta-gradient, shared by the library, the command line and sweeps."""

from typing import Annotated, Literal, NamedTuple

from pydantic import Field

from l2l._support.validation import Count, NonNegative, Positive, Settings
from l2l.errors import UserError

MAX_STEPS = 10_000_000
MAX_RECORDED_STEPS = 1_000_000  # Even on a scalar, each takes about a kilobyte.
MAX_COPIES = 100_000

Backend = Literal["auto", "fused", "tensorflow"]
Target = Literal["training", "validation"]
Length = Annotated[Count, Field(le=MAX_STEPS)]


class UnrollOptions(Settings):
    """The options of `meta_loss`, which say how an optimizer is unrolled and its meta-gradient estimated."""

    target: Target = Field("training", description="The loss to lower. Steps always follow the training gradient.")
    second_derivatives: bool = Field(False, description="Differentiate through the problem's gradients.")
    backend: Backend = Field("auto", description="What runs the nets; auto takes the fused kernel if it can.")
    estimator: Literal["backprop", "pes", "nres"] = Field("backprop", description="How to get meta-gradients.")
    particles: Count = Field(8, le=MAX_COPIES, multiple_of=2, description="Particles for pes and nres; even.")
    sigma: Positive = Field(0.01, description="The size of the particles' noise.")
    compile: Literal["auto", "always", "never"] = Field(
        "auto", description="Whether XLA compiles the particles' unroll; auto does where it pays."
    )
    clip_differences: Positive | None = Field(None, description="The largest difference of a pair's meta-losses.")
    objective: Literal["sum", "log", "final", "log_final", "early_stopping"] = Field(
        "sum", description="The meta-loss of an unroll."
    )
    episodes_per_update: Count = Field(1, le=MAX_COPIES, description="Episodes that each meta-gradient averages.")


class UpdateOptions(Settings):
    """The options of the outer optimizer, which changes the weights by a meta-gradient."""

    descent: Literal["adam", "soap"] = Field("adam", description="The optimizer that trains the nets.")
    clip_norm: Positive | None = Field(None, description="The largest norm of a meta-gradient.")
    net_decay: NonNegative = Field(0.0, description="Decays the nets' own weights, as AdamW's weight decay does.")
    first_unroll_weight: NonNegative = Field(1.0, description="Scales an episode's first meta-gradient.")
    scale_differences: bool = Field(False, description="Divide each task's differences by their running mean size.")


class TrainingOptions(UpdateOptions, UnrollOptions):
    """The options of `meta_minimize`."""


class RunSize(NamedTuple):
    """A training's size as far as it is known, by which `compile="auto"` decides whether compiling will pay."""

    tasks: int = 1
    steps_per_task: int | None = None  # in all of its episodes. If unknown, the steps so far stand in.
    has_workers: bool = False


def check_particle_options(options: UnrollOptions) -> None:
    """Refuses the options of evolution strategies that backpropagation would ignore."""
    for name in ("clip_differences", "scale_differences"):
        if options.estimator == "backprop" and getattr(options, name, None):
            raise UserError("is for pairs of particles; set the estimator to pes or nres", name)


def check_recorded_steps(length: int, place: str) -> None:
    """Refuses an unroll that is too long to backpropagate through."""
    if length > MAX_RECORDED_STEPS:
        raise UserError(
            f"backpropagation keeps every step in memory, and its limit is {MAX_RECORDED_STEPS:,}; got {length:,}. "
            "Lower it, or use the nres estimator",
            place,
        )
