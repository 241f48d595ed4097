"""Baselines by what users write for them."""

import reprlib
from collections.abc import Callable, Mapping

from l2l._support.importing import import_object
from l2l.errors import UserError, inside, unknown
from l2l.experiment.evaluation.baselines import classic, scheduled
from l2l.experiment.evaluation.baselines.base import Baseline, TunableNet
from l2l.experiment.evaluation.baselines.prodigy import Prodigy
from l2l.experiment.evaluation.baselines.schedule_free import ScheduleFree

Written = str | Callable[[float], object]  # a name, `package.module:function`, or a function of the rate

DEFAULTS: dict[str, type[TunableNet]] = {
    "SGD": classic.SGD,
    "Nesterov": classic.Nesterov,
    "RMSprop": classic.RMSprop,
    "Adam": classic.Adam,
    "Adam+decay": classic.DecayingAdam,
    "AdamW": scheduled.AdamW,
    "Muon": scheduled.Muon,
}
BASELINES = DEFAULTS | {"ScheduleFree": ScheduleFree, "Prodigy": Prodigy}
_BY_LOWER_CASE = {name.lower(): name for name in BASELINES}


def labelled(baselines: object) -> dict[str, Written]:
    """By label, from a mapping, a list of names, or names with commas between them."""
    if isinstance(baselines, str):
        baselines = [name.strip() for name in baselines.split(",")]
    if isinstance(baselines, list | tuple) and all(isinstance(name, str) for name in baselines):
        return {_BY_LOWER_CASE.get(name.lower()) or name: name for name in baselines}
    if not isinstance(baselines, Mapping):
        raise UserError(
            f"should be a list of names, or map labels to names or functions of a rate; got {reprlib.repr(baselines)}"
        )
    return {str(label): written for label, written in baselines.items()}


def new_baseline(label: str, written: Written, steps: int) -> Baseline:
    """A baseline for episodes of `steps`."""
    if isinstance(written, str) and ":" not in written:
        if written.lower() not in _BY_LOWER_CASE:
            raise unknown("baseline", written, BASELINES)
        return BASELINES[_BY_LOWER_CASE[written.lower()]](steps)
    from l2l.experiment.evaluation.baselines.own import OwnBaseline  # Keras is slow to load.

    with inside(label):
        return OwnBaseline(import_object(written) if isinstance(written, str) else written)
