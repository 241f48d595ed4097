"""Turns one spec into many trials, and runs them. It imports no TensorFlow."""

from l2l.report.summary import summary
from l2l.results.trials import TrialResult
from l2l.space.distributions import choice, grid_search, literal, loguniform, randint, sample_from, uniform
from l2l.space.placeholders import create_resolvers_map, inject_placeholders, resolve_placeholders
from l2l.space.resolver import RecursiveDependencyError
from l2l.space.variants import generate_variants
from l2l.sweep.driver import run
from l2l.sweep.hyper_config import AttributeDict, HyperConfig, HyperConfigEnvError, HyperConfigError
from l2l.sweep.trials import Trial, generate_trials

__all__ = [
    "AttributeDict",
    "HyperConfig",
    "HyperConfigEnvError",
    "HyperConfigError",
    "RecursiveDependencyError",
    "Trial",
    "TrialResult",
    "choice",
    "create_resolvers_map",
    "generate_trials",
    "generate_variants",
    "grid_search",
    "inject_placeholders",
    "literal",
    "loguniform",
    "randint",
    "resolve_placeholders",
    "run",
    "sample_from",
    "summary",
    "uniform",
]
