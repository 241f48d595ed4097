"""The tasks that designs and weights may be chosen on."""

from functools import partial

from torch import nn

from problems.suites import fine_tuning, generated, images, models, tables, text
from problems.suites.models import mlp, started_as_in_keras
from problems.suites.task import classification, regression

# Their data is generated, or comes with scikit-learn.
QUICK = {
    "digits-short": classification(images.digits, lambda: mlp(64, 32, 10), batch=64, steps=100),
    "digits-convolutional": classification(images.digits, lambda: models.pooled_convolutional(8), batch=32, steps=600),
    "cancer": classification(
        tables.cancer, lambda: started_as_in_keras(mlp(30, 16, 2, activation=nn.Sigmoid)), batch=32, steps=200
    ),
    "diabetes": regression(tables.diabetes, lambda: started_as_in_keras(mlp(10, 64, 64, 1)), batch=32, steps=1000),
    "friedman-noisy": regression(generated.friedman, lambda: mlp(10, 128, 128, 1), batch=64, steps=2000),
    "ratings": regression(
        generated.ratings, lambda: models.Factorization(generated.USERS + generated.ITEMS), batch=256, steps=3000
    ),
    "sorting-transformer": classification(
        generated.sorting,
        lambda: models.transformer(generated.SYMBOLS, generated.SORTED_LENGTH, width=32, depth=2, is_causal=False),
        batch=16,
        steps=500,
    ),
}

DEVELOPMENT = QUICK | {
    "dna-little": classification(
        partial(tables.mlbench, "DNA", "Class", [400, 700, 2000]), lambda: mlp(180, 128, 3), batch=32, steps=200
    ),
    "satellite-residual": classification(
        partial(tables.mlbench, "Satellite", "classes", [3400, 1000, 2000]),
        lambda: models.residual_mlp(36, 6, width=64),
        batch=64,
        steps=1000,
    ),
    "letters-long": classification(
        partial(tables.mlbench, "LetterRecognition", "lettr", [14_000, 2000, 4000]),
        lambda: mlp(16, 96, 96, 26),
        batch=64,
        steps=10_000,
    ),
    "arm-clean": regression(
        generated.arm, lambda: mlp(generated.JOINTS, 64, 64, 64, 2, activation=nn.Tanh), batch=128, steps=3000
    ),
    "topics-bag": classification(
        text.topics_by_words, lambda: models.bag_of_words(text.WORDS, text.TOPICS), batch=128, steps=1500
    ),
    "fashion-autoencoder": regression(
        lambda: images.as_own_targets(images.fashion()),
        lambda: started_as_in_keras(models.autoencoder(64, 16, 64)),
        batch=64,
        steps=1000,
    ),
    "fashion-mislabelled": classification(
        lambda: images.mislabelled(images.fashion(2500), share=0.3), models.convolutional, batch=32, steps=1000
    ),
    "fashion-resnet": classification(images.fashion, models.small_resnet, batch=32, steps=300),
    "fashion-vit": classification(images.fashion, models.vision_transformer, batch=32, steps=400),
    "text-gru": classification(text.definitions, lambda: models.next_character(nn.GRU, 96), batch=16, steps=500),
    "text-transformer": classification(
        text.definitions,
        lambda: started_as_in_keras(models.transformer(text.CHARACTERS, text.CONTEXT, 64, depth=2, is_causal=True)),
        batch=16,
        steps=400,
    ),
    "spelling-lstm": classification(text.spellings, lambda: models.spelling_lstm(text.TOPICS), batch=64, steps=600),
    "minilm": classification(
        text.topics_by_tokens,
        lambda: fine_tuning.tuned_mini_lm(1, text.TOPICS, "attention"),
        batch=16,
        steps=150,
    ),
    "minilm-adapters": classification(
        text.topics_by_tokens, lambda: fine_tuning.adapted_mini_lm(1, text.TOPICS), batch=16, steps=200
    ),
}
