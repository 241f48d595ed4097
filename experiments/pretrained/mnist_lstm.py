"""Trains the shipped `mnist-lstm`: a short run at a high rate, and a longer one from its best nets."""

from l2l import sweep

SHARED = {"problem": "mnist", "recipe": "recommended", "evaluation_period": 25, "evaluation_epochs": 4}
OPTIONS = {"preprocess_options": {"k": 7}, "scale": 0.1, "initializer": {"linear": "zeros"}}

if __name__ == "__main__":
    config = SHARED | {
        "net": "CoordinateWiseDeepLSTM",
        "net_options": OPTIONS,
        "learning_rate": 0.01,
        "num_epochs": 150,
    }
    (start,) = sweep.run({"pretrained-mnist-lstm-start": {"run": "train", "config": config}})
    config = SHARED | {
        "nets": {"cw": {"net_path": start.folder / "nets/cw.l2l"}},
        "learning_rate": 0.004,
        "num_epochs": 500,
    }
    (end,) = sweep.run({"pretrained-mnist-lstm": {"run": "train", "config": config}})
    print(f"The nets are in {end.folder / 'nets'}.")
