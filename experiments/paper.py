"""Makes the comparisons of Andrychowicz et al. (2016) again, as a table and plots in runs/paper.

It uses the shipped nets, and first trains those for CIFAR-10. Each comparison is kept, so a rerun makes only the rest.
"""

import argparse
import json
from pathlib import Path
from typing import Any, NamedTuple

import l2l

Entry = dict[str, Any]  # one optimizer's results

FOLDER = Path("runs/paper")
MNIST = {
    "LSTM": "pretrained:mnist-lstm",
    "LSTM-2": "pretrained:mnist-lstm-2",
    "AveragingLSTM": "pretrained:mnist-lstm-averaging",
    "FeatureMLP": "pretrained:mnist",
    "FeatureMLP-2": "pretrained:mnist-2",
}
EPISODES = 20
COLUMNS = [*MNIST, "Nesterov", "Adam", "Adam+decay"]
FEWER_BASELINES = {"baselines": ["Adam", "Adam+decay"], "tuning_epochs": 2}
SHARED: dict[str, Any] = {
    "target": "training",
    "num_epochs": EPISODES,
    "baselines": ["SGD", "Nesterov", "RMSprop", "Adam", "Adam+decay"],
}


class Case(NamedTuple):
    """A row of the table."""

    learned: dict[str, str]  # each column's nets
    settings: dict[str, Any]  # of `l2l.evaluate`
    paper: str  # what the paper found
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
    "mnist-1000-steps": Case(MNIST, mnist(1000) | FEWER_BASELINES | {"num_epochs": 5}, "no figure"),
    "cifar": Case(
        {"LSTM": "runs/cifar-multi"},
        {"problem": "cifar-multi", "baselines": ["Adam"], "num_epochs": 4, "tuning_epochs": 1},
        "beats the baselines",
        Path(__file__).with_name("cifar_multi.yaml"),
    ),
}


def results_of(name: str) -> dict[str, Entry]:
    """Runs a comparison, unless an earlier run has stored it."""
    path = FOLDER / f"{name}.json"
    if not path.exists():
        case = CASES[name]
        if case.spec:
            l2l.sweep.run(case.spec)
        comparison = l2l.evaluate(optimizers=case.learned, **SHARED | case.settings)
        comparison.plot(path.with_suffix(".png"))
        path.write_text(json.dumps(comparison.optimizers))
    return json.loads(path.read_text())


def cell(entry: Entry | None) -> str:
    """Writes the held-out loss, with the final training loss in brackets."""
    if entry is None:
        return ""
    if entry["diverged"]:
        return f"{entry['diverged']} diverged"
    text = f"{entry['final_loss']:.3f} ± {entry['standard_errors']['final_loss']:.3f}"
    held_out = entry["metrics"].get("held_out_loss")
    return f"{held_out:.3f} ({text})" if held_out else text


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES))
    names = parser.parse_args().only
    FOLDER.mkdir(parents=True, exist_ok=True)
    header = ["", "the paper's LSTM", *COLUMNS]
    print(f"| {' | '.join(header)} |")
    print("|---" * len(header) + "|")
    for name in names:
        results = results_of(name)
        cells = [name, CASES[name].paper, *(cell(results.get(column)) for column in COLUMNS)]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
