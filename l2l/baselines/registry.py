"""Finds baselines by the names that users write."""

import reprlib
from collections.abc import Callable, Mapping

from l2l._support.importing import import_object
from l2l.baselines import adamw, classic
from l2l.baselines.base import Baseline, BaselineRule, FunctionBaseline
from l2l.baselines.prodigy import Prodigy
from l2l.baselines.schedule_free import ScheduleFree
from l2l.errors import UserError, inside, unknown

Written = str | Callable[..., object]  # a name, `package.module:function`, or a function of the rate

DEFAULTS: dict[str, type[BaselineRule]] = {
    "SGD": classic.SGD,
    "Nesterov": classic.Nesterov,
    "RMSprop": classic.RMSprop,
    "Adam": classic.Adam,
    "Adam+decay": classic.DecayingAdam,
    "AdamW": adamw.AdamW,
    "Muon": adamw.Muon,
}
BASELINES: dict[str, Callable[[int], BaselineRule]] = {
    **DEFAULTS,
    "AdamW+average": adamw.AveragedAdamW,
    "ScheduleFree": ScheduleFree,
    "Prodigy": Prodigy,
}
_BY_LOWER_CASE = {name.lower(): name for name in BASELINES}


def labelled(baselines: object) -> dict[str, Written]:
    """Labels the baselines in a mapping, a list of names, or names with commas between them."""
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
    """Makes the baseline that a name or a function stands for, for episodes of `steps`."""
    if isinstance(written, str) and ":" not in written:
        if written.lower() not in _BY_LOWER_CASE:
            raise unknown("baseline", written, BASELINES)
        return BASELINES[_BY_LOWER_CASE[written.lower()]](steps)
    with inside(label):
        return FunctionBaseline(import_object(written) if isinstance(written, str) else written)
