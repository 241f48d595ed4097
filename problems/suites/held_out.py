"""The held-out tasks. All have real data that no other suite has. No design or weights may be chosen on them."""

from torch import nn

from problems.suites import fine_tuning, images, models, tables, text
from problems.suites.models import mlp, started_as_in_keras
from problems.suites.task import classification, regression

HELD_OUT = {
    # Tables
    "vehicles": classification(tables.vehicles, lambda: mlp(18, 64, 64, 4), batch=64, steps=100),
    "cells": classification(tables.cells, lambda: models.residual_mlp(56, 2, width=96), batch=64, steps=600),
    "concrete": regression(tables.concrete, lambda: mlp(8, 128, 64, 1, activation=nn.SiLU), batch=32, steps=2500),
    "diamonds": regression(tables.diamonds, lambda: started_as_in_keras(mlp(26, 64, 64, 1)), batch=128, steps=10_000),
    # Embeddings
    "movielens": regression(
        tables.movielens, lambda: models.Factorization(tables.MOVIELENS_IDS, has_biases=True), batch=256, steps=4000
    ),
    "lectures": classification(
        tables.lectures, lambda: models.embedded_mlp(tables.LECTURE_IDS, 6, 64, 5), batch=256, steps=2500
    ),
    "flights": classification(
        tables.flights,
        lambda: started_as_in_keras(models.embedded_mlp(tables.FLIGHT_IDS, 7, 96, 48, 2)),
        batch=256,
        steps=3000,
    ),
    # A regression without noise
    "terrain": regression(images.terrain, lambda: mlp(2, 96, 96, 96, 1, activation=nn.GELU), batch=256, steps=3000),
    # Images
    "mnist-long": classification(images.mnist, lambda: mlp(784, 32, 32, 10), batch=64, steps=10_000),
    "mnist-convolutional": classification(images.mnist, lambda: models.pooled_convolutional(28), batch=64, steps=500),
    "mnist-mixer": classification(lambda: images.mnist(1000), lambda: models.conv_mixer(32), batch=32, steps=500),
    "mnist-rows": classification(images.mnist, lambda: models.row_reader(64), batch=32, steps=1000),
    # Text
    "plays-transformer": classification(
        text.plays,
        lambda: models.transformer(text.CHARACTERS, text.CONTEXT, width=64, depth=3, is_causal=True),
        batch=16,
        steps=800,
    ),
    "pet-names": classification(text.pet_names, lambda: models.next_character(nn.LSTM, 96), batch=64, steps=1000),
    # Fine-tuning and adapters
    "mnist-resnet18": classification(lambda: images.mnist(2000), fine_tuning.resnet, batch=16, steps=100),
    "reviews-minilm": classification(
        text.reviews, lambda: fine_tuning.tuned_mini_lm(2, 2, "layer.1.attention"), batch=8, steps=150
    ),
    "plays-adapters": classification(
        lambda: text.plays_as_tokens()[0],
        lambda: fine_tuning.AdaptedGPT2(text.plays_as_tokens()[1]),
        batch=2,
        steps=120,
    ),
}
