"""The record of the trainings that made a net's weights, which its file keeps."""

from collections.abc import Mapping
from typing import Literal

from l2l._support.fingerprints import version_1_fingerprint
from l2l._support.naming import Weights, flattened
from l2l._support.readable import Json
from l2l._support.validation import Settings

_DIGITS = 12


class Parent(Settings):
    """The saved weights that a training started from."""

    source: str  # their path or pretrained name
    digest: str | None = None


class Training(Settings):
    """One training of a net.

    Attributes:
        kind: `train` for `l2l train` or a sweep's first repeat, `repeat` for another, `restored` for a trial that went
            on from another run's checkpoint, or `meta_minimize`.
        problem: As it was given. A Python object has only its name.
        settings: All others that decide the result, with the defaults filled in.
        seed: The run's seed.
        horizon: The steps in its longest episodes.
        tasks: How many the problem stands for.
        parameters: How many its largest model trains.
        epochs: How many the run had taken. `meta_minimize` has none.
        kept_epoch: The epoch that these weights are from. If it is unknown, they did best in an evaluation.
        updates: The outer steps of `meta_minimize`.
        parent: Where the weights were loaded from, if they were.
        versions: Of Python and the packages.
    """

    kind: Literal["train", "repeat", "restored", "meta_minimize"]
    problem: Json
    settings: dict[str, Json]
    seed: int
    horizon: int
    tasks: int | None = None
    parameters: int | None = None
    epochs: int | None = None
    kept_epoch: int | None = None
    updates: int | None = None
    parent: Parent | None = None
    versions: dict[str, str]


def digest_of(weights: Weights) -> str:
    """Digests a net's weights, so that they are known again in any file and any release."""
    arrays: Mapping[str, object] = {name: array.tobytes().hex() for name, array in flattened(weights).items()}
    return version_1_fingerprint(arrays)[:_DIGITS]
