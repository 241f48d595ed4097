"""Trains the shipped `mnist-lstm`: a short run to get off the plateau, and a longer one for the late steps."""

from l2l import sweep

SHARED = {"problem": "mnist", "recipe": "recommended", "descent": "soap", "evaluation_period": 25}
OPTIONS = {"preprocess_options": {"k": 7}, "scale": 0.1, "initializer": {"linear": "zeros"}}

if __name__ == "__main__":
    config = SHARED | {
        "net": "CoordinateWiseDeepLSTM",
        "net_options": OPTIONS,
        "learning_rate": 0.004,
        "num_epochs": 100,
    }
    (start,) = sweep.run({"pretrained-mnist-lstm-start": {"run": "train", "config": config}}, workers=1)
    config = SHARED | {
        "nets": {"cw": {"net_path": start.folder / "nets/cw.l2l"}},
        "learning_rate": 0.0025,
        "first_unroll_weight": 0.15,
        "num_epochs": 600,
        "evaluation_period": 50,
        "evaluation_epochs": 20,
    }
    (end,) = sweep.run({"pretrained-mnist-lstm": {"run": "train", "config": config}}, workers=1)
    print(f"The nets are in {end.folder / 'nets'}.")
