"""The provenance of the pretrained nets whose files, which never change, have no field for it."""

import json
from functools import cache
from pathlib import Path

from l2l._support.naming import Weights
from l2l._support.readable import Json
from l2l.checkpoint.provenance import digest_of


def provenance_of(weights: Weights) -> list[Json]:
    """Gives the trainings that made these weights, or none if they aren't a pretrained net's."""
    return _by_digest().get(digest_of(weights), [])


@cache
def _by_digest() -> dict[str, list[Json]]:
    records = json.loads(Path(__file__).with_suffix(".json").read_bytes())
    return {record["digest"]: record["provenance"] for record in records.values()}
