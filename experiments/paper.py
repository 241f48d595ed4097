"""Makes the comparisons of Andrychowicz et al. (2016) again, as a table and plots in runs/paper.

It uses the shipped nets, and first trains those for CIFAR-10. Each comparison is kept, so a rerun makes only the rest.
"""

import argparse
import json
from pathlib import Path
from typing import Any, NamedTuple

from l2l import sweep
from l2l.experiment.evaluate import compare
from l2l.experiment.settings import EvaluateSettings
from l2l.report import plots
from l2l.report.summary import with_error

FOLDER = Path("runs/paper")
MNIST = {"LSTM": "pretrained:mnist-lstm", "FeatureMLP": "pretrained:mnist"}
FEWER = {"optimizer": "Adam,Adam+decay", "tuning_epochs": 2}


class Case(NamedTuple):
    learned: dict[str, str]
    settings: dict[str, Any]
    paper: str
    spec: Path | None = None  # that trains its nets


def mnist(num_steps: int = 100, **options: Any) -> dict[str, Any]:
    return {"problem": {"name": "mnist", "options": options}, "num_steps": num_steps}


CASES = {
    "quadratics": Case(
        {"LSTM": "pretrained:quadratic"},
        {"problem": {"name": "quadratic", "options": {"distribution": "normal"}}},
        "beats the baselines",
    ),
    "mnist": Case(MNIST, mnist(), "about 0.25"),
    "mnist-200-steps": Case(MNIST, mnist(200), "about 0.22"),
    "mnist-40-units": Case(MNIST, mnist(layers=[40]), "transfers"),
    "mnist-two-layers": Case(MNIST, mnist(layers=[20, 20]), "transfers"),
    "mnist-relu": Case(MNIST, mnist(activation="relu"), "fails"),
    "mnist-1000-steps": Case(MNIST, mnist(1000) | FEWER | {"num_epochs": 5}, "no figure"),
    "cifar": Case(
        {"LSTM": "runs/cifar-multi"},
        {"problem": "cifar-multi", "optimizer": "Adam", "num_epochs": 4, "tuning_epochs": 1},
        "beats the baselines",
        Path(__file__).with_name("cifar_multi.yaml"),
    ),
}


def results_of(name: str) -> dict[str, Any]:
    if not (path := FOLDER / f"{name}.json").exists():
        if CASES[name].spec:
            sweep.run(CASES[name].spec)
        settings, results = {"num_epochs": 20} | CASES[name].settings, {}
        for label, nets in CASES[name].learned.items():
            results[label] = compare(EvaluateSettings(**settings | {"path": nets, "optimizer": "L2L"})).optimizers[
                "L2L"
            ]
        results |= compare(EvaluateSettings(**settings)).optimizers
        path.with_suffix(".png").write_bytes(plots.rendered(plots.losses(results, name), "png"))
        path.write_text(json.dumps(results))
    return json.loads(path.read_text())


def cell(entry: dict[str, Any] | None) -> str:
    """The final loss, and in brackets the held-out loss."""
    if entry is None:
        return ""
    final, held_out = entry["final_loss"], entry["metrics"].get("held_out_loss")
    text = with_error(
        final and round(final, 3),
        entry["standard_errors"]["final_loss"] and round(entry["standard_errors"]["final_loss"], 3),
    )
    return (
        text
        + (f" ({held_out:.3f})" if held_out else "")
        + (f", {entry['diverged']} diverged" * bool(entry["diverged"]))
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES))
    names, columns = parser.parse_args().only, ["LSTM", "FeatureMLP", "Nesterov", "Adam", "Adam+decay"]
    FOLDER.mkdir(parents=True, exist_ok=True)
    print("| | the paper's LSTM | " + " | ".join(columns) + " |\n" + "|---" * 7 + "|")
    for name in names:
        results = results_of(name)
        print(
            f"| {name} | {CASES[name].paper} | " + " | ".join(cell(results.get(key)) for key in columns) + " |",
            flush=True,
        )


if __name__ == "__main__":
    main()
