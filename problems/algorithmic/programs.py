"""The fixed pool of programs that the program tasks draw from, and their examples."""

import itertools
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from problems.algorithmic import language
from problems.algorithmic.language import ARGUMENTS, FUNCTIONS, VARIABLES, Call, Value
from problems.algorithmic.symbols import END, NUMBERS, PROGRAM_IDS

_PER_LEVEL = 500  # Programs of one and two statements are all tried, and longer ones sampled.
_PROBES = [tuple(np.random.default_rng(n).integers(-15, 15, 1 + n % 10).tolist()) for n in range(30)]


class _Program(NamedTuple):
    calls: tuple[Call, ...]
    kinds: dict[str, str]
    values: list[dict[str, Value]]  # of its variables, on each probe

    def behaviour(self) -> tuple[Value, ...]:
        return tuple(values[VARIABLES[len(self.calls)]] for values in self.values)


def _fits(value: Value) -> bool:
    return all(number in NUMBERS for number in language.as_list(value))


def _next_calls(program: _Program) -> list[Call]:
    """Statements that use the one before, so that none goes unused."""
    names = {kind: [name for name, own in program.kinds.items() if own == kind] for kind in ("int", "list")}
    choices = {**ARGUMENTS, **names}
    return [
        (name, *arguments)
        for name, function in FUNCTIONS.items()
        for arguments in itertools.product(*(choices[kind] for kind in function.takes))
        if VARIABLES[len(program.calls)] in arguments
    ]


def _extensions(size: int) -> Iterator[_Program]:
    options = [(program, call) for program in _level(size - 1) for call in _next_calls(program)]
    if size > 2:
        options = [options[i] for i in np.random.default_rng(size).permutation(len(options))[:_PER_LEVEL]]
    name = VARIABLES[size]
    for program, call in sorted(options, key=lambda option: sum(map(len, option[0].calls)) + len(option[1])):
        try:
            values = [known | {name: language.evaluate(call, known)} for known in program.values]
        except OverflowError:
            continue
        yield _Program((*program.calls, call), program.kinds | {name: FUNCTIONS[call[0]].gives}, values)


@cache
def _level(size: int) -> list[_Program]:
    """Programs of `size` statements that behave unlike any shorter one."""
    if size == 0:
        return [_Program((), {"a": "list"}, [{"a": probe} for probe in _PROBES])]
    seen = {program.behaviour() for shorter in range(size) for program in _level(shorter)}
    kept = []
    for program in _extensions(size):
        behaviour = program.behaviour()
        if behaviour not in seen and len(set(behaviour)) > 1 and sum(map(_fits, behaviour)) >= len(_PROBES) / 5:
            seen.add(behaviour)
            kept.append(program)
    return kept


@cache
def _pool(length: int, is_test: bool) -> list[list[tuple[tuple[Call, ...], list[int]]]]:
    """By number of statements, the split's programs that fit in `length`, with their ids."""
    pool = []
    for size in range(1, min(max(1, length // 10), len(VARIABLES) - 1) + 1):
        own = [program.calls for program in _level(size)[is_test::2]]
        encoded = [(calls, _ids(language.words_of(language.text_of(calls)))) for calls in own]
        if fitting := [(calls, ids) for calls, ids in encoded if len(ids) <= length]:
            pool.append(fitting)
    return pool


def _ids(words: list[str] | list[int]) -> list[int]:
    return [PROGRAM_IDS[str(word)] for word in words]


def _case(calls: tuple[Call, ...], longest: int, random: np.random.Generator) -> tuple[list[int], list[int]]:
    """An input and its output, as ids. An empty output is the end token."""
    while True:  # It ends, since a kept program fits on a fifth of the probes.
        variables: dict[str, Value] = {"a": tuple(random.integers(-15, 15, random.integers(longest) + 1).tolist())}
        try:
            for name, call in zip(VARIABLES[1:], calls, strict=False):
                variables[name] = output = language.evaluate(call, variables)
        except OverflowError:
            continue
        if _fits(output):
            return _ids(language.as_list(variables["a"])), _ids(language.as_list(output)) or _ids([END])


def example(task: str, length: int, is_test: bool, random: np.random.Generator) -> tuple[list[list[int]], list[int]]:
    pool = _pool(length, is_test)
    level = pool[random.integers(len(pool))]
    calls, ids = level[random.integers(len(level))]
    if task == "progeval":
        given, output = _case(calls, min(10, length), random)
        return [list(ids), given], output
    cases = [_case(calls, min(10, (length - 1) // 2), random) for _ in range(3)]
    return [[*given, *_ids([END]), *output] for given, output in cases], list(ids)
