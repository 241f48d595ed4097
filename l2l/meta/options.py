"""The options of an unroll and of its meta-gradient, shared by the library, the command line and sweeps."""

from typing import Annotated, Any, Literal

import pydantic

from l2l._support.validation import Count, NonNegative, Positive, Settings

DEFAULT_NET: dict[str, Any] = {
    "net": "CoordinateWiseDeepLSTM",
    "net_options": {"layers": (20, 20), "preprocess_name": "LogAndSign", "preprocess_options": {"k": 5}, "scale": 0.01},
}
Backend = Literal["auto", "fused", "tensorflow"]
Length = Annotated[Count, pydantic.Field(le=10_000_000)]


class UnrollOptions(Settings):
    second_derivatives: bool = pydantic.Field(False, description="Differentiate through the problem's gradients.")
    backend: Backend = pydantic.Field("auto", description="What runs the nets; auto takes the fused kernel if it can.")
    estimator: Literal["backprop", "pes", "nres"] = pydantic.Field("backprop", description="How to get meta-gradients.")
    particles: Count = pydantic.Field(8, le=100_000, multiple_of=2, description="Particles for pes and nres; even.")
    sigma: Positive = pydantic.Field(0.01, description="The size of the particles' noise.")
    objective: Literal["sum", "log", "final"] = pydantic.Field("sum", description="The meta-loss of an unroll.")
    episodes_per_update: Count = pydantic.Field(1, le=100_000, description="Episodes that each meta-gradient averages.")


class UpdateOptions(Settings):
    descent: Literal["adam", "soap"] = pydantic.Field("adam", description="The optimizer that trains the nets.")
    clip_norm: Positive | None = pydantic.Field(None, description="The largest norm of a meta-gradient.")
    first_unroll_weight: NonNegative = pydantic.Field(1.0, description="Scales an episode's first meta-gradient.")


class TrainingOptions(UpdateOptions, UnrollOptions):
    pass
