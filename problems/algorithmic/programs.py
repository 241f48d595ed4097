"""The fixed pool of programs that the program tasks draw from, and their examples."""

import itertools
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from problems.algorithmic import language
from problems.algorithmic.language import ARGUMENTS, FUNCTIONS, VARIABLES, Call, Value
from problems.algorithmic.symbols import END, NUMBERS, PROGRAM_IDS, Tokens

_INPUT_BOUND = 15  # Inputs lie in [−15, 15).
_LONGEST_INPUT = 10
_WORDS_PER_STATEMENT = 10  # about
_ALL_TRIED_UP_TO = 2  # statements; longer programs are sampled
_SAMPLED = 500
_CASES_SHOWN = 3  # of a program that is to be synthesized
_LEAST_FITTING_SHARE = 1 / 5

# Programs that agree on these inputs count as one.
_PROBES = [
    tuple(np.random.default_rng(n).integers(-_INPUT_BOUND, _INPUT_BOUND, 1 + n % _LONGEST_INPUT).tolist())
    for n in range(30)
]


class _Program(NamedTuple):
    calls: tuple[Call, ...]
    kinds: dict[str, str]  # of its variables
    values: list[dict[str, Value]]  # of its variables, on each probe

    @property
    def last_variable(self) -> str:
        return VARIABLES[len(self.calls)]

    @property
    def behaviour(self) -> tuple[Value, ...]:
        return tuple(values[self.last_variable] for values in self.values)


class _Encoded(NamedTuple):
    calls: tuple[Call, ...]
    ids: Tokens


def example(task: str, length: int, is_test: bool, random: np.random.Generator) -> tuple[list[Tokens], Tokens]:
    """Draws a program and an input with their output for `progeval`, or three cases and their program otherwise."""
    pool = _pool(length, is_test)
    level = pool[random.integers(len(pool))]
    calls, ids = level[random.integers(len(level))]
    if task == "progeval":
        given, output = _case(calls, length, random)
        return [list(ids), given], output
    cases = [_case(calls, (length - 1) // 2, random) for _ in range(_CASES_SHOWN)]
    return [[*given, PROGRAM_IDS[END], *output] for given, output in cases], list(ids)


def _case(calls: tuple[Call, ...], room: int, random: np.random.Generator) -> tuple[Tokens, Tokens]:
    """Draws an input and its output, as ids. An empty output is the end token."""
    while True:  # It ends, since a kept program fits on a fifth of the probes.
        length = random.integers(min(room, _LONGEST_INPUT)) + 1
        given = random.integers(-_INPUT_BOUND, _INPUT_BOUND, length).tolist()
        variables: dict[str, Value] = {"a": tuple(given)}
        try:
            for name, call in zip(VARIABLES[1:], calls, strict=False):
                variables[name] = language.evaluate(call, variables)
        except OverflowError:
            continue
        output = variables[VARIABLES[len(calls)]]
        if _fits(output):
            return _ids(given), _ids(language.as_list(output) or [END])


@cache
def _pool(length: int, is_test: bool) -> list[list[_Encoded]]:
    """Lists the split's programs that fit in `length`, by their number of statements."""
    most_statements = min(max(1, length // _WORDS_PER_STATEMENT), len(VARIABLES) - 1)
    pool = []
    for size in range(1, most_statements + 1):
        split = _level(size)[1::2] if is_test else _level(size)[::2]
        encoded = [
            _Encoded(program.calls, _ids(language.words_of(language.text_of(program.calls)))) for program in split
        ]
        pool.append([program for program in encoded if len(program.ids) <= length])
    return [level for level in pool if level]


@cache
def _level(size: int) -> list[_Program]:
    """Lists the programs of `size` statements that behave unlike any shorter one."""
    if size == 0:
        return [_Program((), {"a": "list"}, [{"a": probe} for probe in _PROBES])]
    seen = {program.behaviour for shorter in range(size) for program in _level(shorter)}
    kept = []
    for program in _extensions(size):
        behaviour = program.behaviour
        is_constant = len(set(behaviour)) == 1
        often_fits = sum(map(_fits, behaviour)) >= _LEAST_FITTING_SHARE * len(_PROBES)
        if behaviour not in seen and often_fits and not is_constant:
            seen.add(behaviour)
            kept.append(program)
    return kept


def _extensions(size: int) -> Iterator[_Program]:
    """Yields the programs of the level before, each with one more statement, the briefest first."""
    options = [(program, call) for program in _level(size - 1) for call in _next_calls(program)]
    if size > _ALL_TRIED_UP_TO:
        options = [options[index] for index in np.random.default_rng(size).permutation(len(options))[:_SAMPLED]]
    name = VARIABLES[size]
    for program, call in sorted(options, key=lambda option: _word_count(*option)):
        try:
            values = [known | {name: language.evaluate(call, known)} for known in program.values]
        except OverflowError:
            continue
        yield _Program((*program.calls, call), program.kinds | {name: FUNCTIONS[call[0]].gives}, values)


def _word_count(program: _Program, call: Call) -> int:
    return sum(map(len, program.calls)) + len(call)


def _next_calls(program: _Program) -> list[Call]:
    """Lists the statements that could follow. Each uses the one before, so that none goes unused."""
    variables = {
        kind: [name for name, variable_kind in program.kinds.items() if variable_kind == kind]
        for kind in ("int", "list")
    }
    choices = {**ARGUMENTS, **variables}
    return [
        (name, *arguments)
        for name, function in FUNCTIONS.items()
        for arguments in itertools.product(*(choices[kind] for kind in function.takes))
        if program.last_variable in arguments
    ]


def _fits(value: Value) -> bool:
    return all(number in NUMBERS for number in language.as_list(value))


def _ids(words: Sequence[object]) -> Tokens:
    return [PROGRAM_IDS[str(word)] for word in words]
