"""Reproduces nanoGPT's small character-level GPT on Tiny Shakespeare, whose README gives a validation loss of 1.88.

The model and its AdamW follow the settings that Andrej Karpathy published for a CPU. It needs `shakespeare/input.txt`
in `L2L_DATA_DIR`.
"""

import argparse
import math
import os
from pathlib import Path

import torch
from torch import nn
from torch.nn import functional

import l2l
import problems

CONTEXT = 64
WIDTH = 128
HEADS = 4
BLOCKS = 4
BATCH_SIZE = 12
STDDEV = 0.02
TRAINING_SHARE = 0.9

RATE = 1e-3
LAST_RATE_SHARE = 0.1
WARM_UP_STEPS = 100
STEPS = 2000


class Block(nn.Module):
    """A pre-norm transformer block without biases."""

    def __init__(self) -> None:
        super().__init__()
        self.attention_norm = nn.LayerNorm(WIDTH, bias=False)
        self.projections = nn.Linear(WIDTH, 3 * WIDTH, bias=False)
        self.attention_output = nn.Linear(WIDTH, WIDTH, bias=False)
        self.mlp_norm = nn.LayerNorm(WIDTH, bias=False)
        self.mlp_input = nn.Linear(WIDTH, 4 * WIDTH, bias=False)
        self.mlp_output = nn.Linear(4 * WIDTH, WIDTH, bias=False)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        projected = self.projections(self.attention_norm(x))
        queries, keys, values = projected.unflatten(-1, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        mixed = functional.scaled_dot_product_attention(queries, keys, values, is_causal=True)
        x = x + self.attention_output(mixed.transpose(1, 2).flatten(2))
        return x + self.mlp_output(functional.gelu(self.mlp_input(self.mlp_norm(x))))


class GPT(nn.Module):
    """A decoder-only transformer, whose last layer is tied to its embedding."""

    def __init__(self, characters: int) -> None:
        super().__init__()
        self.characters = nn.Embedding(characters, WIDTH)
        self.positions = nn.Embedding(CONTEXT, WIDTH)
        self.blocks = nn.Sequential(*(Block() for _ in range(BLOCKS)))
        self.norm = nn.LayerNorm(WIDTH, bias=False)
        self.logits = nn.Linear(WIDTH, characters, bias=False)
        self.logits.weight = self.characters.weight
        for name, weight in self.named_parameters():
            if weight.dim() > 1:
                nn.init.normal_(weight, std=STDDEV / math.sqrt(2 * BLOCKS) if "output" in name else STDDEV)

    def forward(self, text: torch.Tensor) -> torch.Tensor:
        return self.logits(self.norm(self.blocks(self.characters(text) + self.positions.weight))).mT


def problem_of(text: str) -> object:
    """Makes the problem. Steps take random windows of the text's start, and the held-out loss covers its end."""
    alphabet, codes = torch.tensor(list(text.encode())).unique(return_inverse=True)
    border = int(TRAINING_SHARE * len(codes))
    training = codes[:border].unfold(0, CONTEXT + 1, 1)
    held_out = codes[border:].unfold(0, CONTEXT + 1, CONTEXT)
    return problems.from_torch(
        lambda: GPT(len(alphabet)),
        (training[:, :-1], training[:, 1:]),
        nn.CrossEntropyLoss(),
        test_data=(held_out[:, :-1], held_out[:, 1:]),
        batch_size=BATCH_SIZE,
    )


def published_adamw(parameters: list[torch.Tensor], rate: float) -> tuple[torch.optim.Optimizer, object]:
    """Makes nanoGPT's AdamW, which decays only matrices and clips the gradient's norm to 1, and its schedule."""

    def clip(*_: object) -> None:
        nn.utils.clip_grad_norm_(parameters, 1.0)

    def share_of_rate(step: int) -> float:
        if step < WARM_UP_STEPS:
            return (step + 1) / WARM_UP_STEPS
        cosine = (1 + math.cos(math.pi * (step - WARM_UP_STEPS) / (STEPS - WARM_UP_STEPS))) / 2
        return LAST_RATE_SHARE + (1 - LAST_RATE_SHARE) * cosine

    groups = [
        {"params": [weight for weight in parameters if weight.dim() > 1], "weight_decay": 0.1},
        {"params": [weight for weight in parameters if weight.dim() < 2], "weight_decay": 0.0},
    ]
    optimizer = torch.optim.AdamW(groups, rate, betas=(0.9, 0.99))
    optimizer.register_step_pre_hook(clip)
    return optimizer, torch.optim.lr_scheduler.LambdaLR(optimizer, share_of_rate)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--text", type=Path, default=Path(os.environ.get("L2L_DATA_DIR", ""), "shakespeare/input.txt"))
    parser.add_argument("--only", choices=["nanoGPT", "general-3"])
    options = parser.parse_args()
    problem = problem_of(options.text.read_text(encoding="utf-8"))
    rate = None if options.only == "general-3" else RATE
    settings = {"num_steps": STEPS, "num_epochs": 1, "learning_rate": rate, "optimizer": options.only}
    print(l2l.evaluate(problem, baselines={"nanoGPT": published_adamw}, checks=1, progress=True, **settings))


if __name__ == "__main__":
    main()
