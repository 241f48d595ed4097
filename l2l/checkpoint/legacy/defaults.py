"""The defaults that stored runs, sweeps and optimizer states of version 1 go on with. They must never change."""

from l2l._support.readable import Json

_WHOLE_EPISODES = 1_000_000  # as an unroll's length

DEFAULTS: dict[str, Json] = {
    "problem": "simple",
    "mode": None,
    "target": "training",
    "num_steps": 100,
    "seed": 0,
    "nets": None,
    "net": None,
    "net_options": None,
    "net_assignments": None,
    "second_derivatives": False,
    "backend": "auto",
    "estimator": "backprop",
    "particles": 8,
    "sigma": 0.01,
    "compile": "auto",
    "clip_differences": None,
    "objective": "sum",
    "episodes_per_update": 1,
    "descent": "adam",
    "clip_norm": None,
    "net_decay": 0.0,
    "first_unroll_weight": 1.0,
    "scale_differences": False,
    "num_epochs": 10000,
    "unroll_length": 20,
    "learning_rate": 0.001,
    "schedule": "constant",
    "first_num_steps": None,
    "min_num_steps": None,
    "stagger": False,
    "log_period": 100,
    "evaluation_period": 1000,
    "evaluation_epochs": 20,
    "evaluation_problem": None,
}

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


def optimizer(has_steps: bool) -> str:
    """Names the pretrained optimizer whose state is in a file of version 1, if its user named none."""
    return "pretrained:general-2" if has_steps else "pretrained:general"
