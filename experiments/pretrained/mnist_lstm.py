"""Trains the shipped `mnist-lstm`: a short run to get off the plateau, and a longer one for the late steps."""

from pathlib import Path

from l2l import sweep

SHARED = {"problem": "mnist", "recipe": "recommended", "descent": "soap"}
FIRST_RUN = {
    "net": "CoordinateWiseDeepLSTM",
    "net_options": {"preprocess_options": {"k": 7}, "scale": 0.1, "initializer": {"linear": "zeros"}},
    "learning_rate": 0.004,
    "num_epochs": 100,
    "evaluation_period": 25,
}
SECOND_RUN = {
    "learning_rate": 0.0025,
    "first_unroll_weight": 0.15,
    "num_epochs": 600,
    "evaluation_period": 50,
    "evaluation_epochs": 20,
}


def train(name: str, config: dict[str, object]) -> Path:
    """Returns the folder of the best nets."""
    (result,) = sweep.run({name: {"run": "train", "config": SHARED | config}}, workers=1)
    return result.folder / "nets"


if __name__ == "__main__":
    start = train("pretrained-mnist-lstm-start", FIRST_RUN)
    end = train("pretrained-mnist-lstm", SECOND_RUN | {"nets": {"cw": {"net_path": start / "cw.l2l"}}})
    print(f"The nets are in {end}.")
