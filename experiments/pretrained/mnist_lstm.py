"""Trains an LSTM on MNIST with one hidden layer: a short run to get off the plateau, and a longer one for late steps.

Each variant is the pretrained optimizer of its name.
"""

import argparse
from pathlib import Path
from typing import Any, NamedTuple

import l2l


class Variant(NamedTuple):
    problem: Any
    net: str
    k: int  # LogAndSign takes gradients below exp(−k) for nearly zero.
    epochs: int  # of the second run


# Small starts give the tiny gradients, and the long plateau, that a deeper model has.
SMALL_STARTS = {"family": [{"name": "mnist", "options": {"stddev": stddev}} for stddev in (0.01, 0.01, 0.001, 0.0001)]}
VARIANTS = {
    "mnist-lstm": Variant("mnist", "CoordinateWiseDeepLSTM", k=7, epochs=600),
    "mnist-lstm-2": Variant(SMALL_STARTS, "CoordinateWiseDeepLSTM", k=11, epochs=400),
    "mnist-lstm-averaging": Variant(SMALL_STARTS, "AveragingLSTM", k=11, epochs=400),
}
SHARED: dict[str, Any] = {"recipe": "recommended", "target": "training", "descent": "soap"}
FIRST_RUN = {"learning_rate": 0.004, "num_epochs": 100, "evaluation_period": 25}
SECOND_RUN = {"learning_rate": 0.0025, "first_unroll_weight": 0.15, "evaluation_period": 50, "evaluation_epochs": 20}


def train(name: str, **settings: Any) -> Path:
    """Returns the folder of the best nets."""
    return l2l.train(**SHARED | settings, save_path=Path("runs", f"pretrained-{name}")).path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", nargs="?", choices=VARIANTS, default="mnist-lstm")
    name = parser.parse_args().name
    problem, net, k, epochs = VARIANTS[name]
    options = {
        "preprocess_name": "LogAndSign",
        "preprocess_options": {"k": k},
        "scale": 0.1,
        "initializer": {"linear": "zeros"},
    }
    start = train(f"{name}-start", problem=problem, net=net, net_options=options, **FIRST_RUN)
    end = train(name, problem=problem, nets={"cw": {"net_path": start / "cw.l2l"}}, num_epochs=epochs, **SECOND_RUN)
    print(f"The nets are in {end}.")


if __name__ == "__main__":
    main()
