"""Expands a spec into its variants."""

import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from l2l._support.fingerprints import fingerprint, version_1_fingerprint
from l2l._support.seeds import derive_seed, seeded_globals
from l2l.errors import UserError
from l2l.space import limits, syntax, tags, trees
from l2l.space.distributions import Choice, Computed, Grid, Range
from l2l.space.resolver import Evaluate, Resolver, Unresolved
from l2l.space.trees import Path, Tree

Draw = Callable[[str, Path, Choice | Range], Tree]  # given a name for this very draw, its path and its distribution

# Computed grids may differ in size from variant to variant, so a count from the first has to be this far out.
_ESTIMATE_MARGIN = 10
_KEYS_SHOWN = 5


class Variant(NamedTuple):
    """A spec in which nothing varies any more, and the values that did."""

    spec: Tree
    values: dict[Path, Tree]


def generate_variants(spec: Tree, seed: int | None = None) -> Iterator[tuple[str, Tree]]:
    """Lazily expands any nest of dicts, lists and tuples. The first grid, in sorted order of paths, varies fastest.

    Args:
        spec: The nest. It isn't changed, and variants share no containers with it or with one another.
        seed: Fixes every draw. Without it, Python's and NumPy's global generators are used as they stand.

    Yields:
        A tag that names the values that vary, and the spec with those filled in.

    Raises:
        UserError: If a value can't be computed, or is past a limit.
        RecursiveDependencyError: If computed values need one another.

    Examples:
        >>> list(generate_variants({"a": {"grid_search": [1, 2]}, "b": {"eval": "spec.a * 10"}}))
        [('a=1,b=10', {'a': 1, 'b': 10}), ('a=2,b=20', {'a': 2, 'b': 20})]
    """
    for variant in Expansion(seed).variants(spec):
        yield tags.tag(variant.values), variant.spec


@dataclass
class _PlacedGrid:
    path: Path
    values: list[Tree]

    @cached_property
    def earlier_equals(self) -> list[int]:
        """For each value, how often it has occurred before."""
        seen: Counter[str] = Counter()
        counts = []
        for value in map(fingerprint, self.values):
            counts.append(seen[value])
            seen[value] += 1
        return counts


class _Pick(NamedTuple):
    grid: _PlacedGrid
    position: int

    @property
    def value(self) -> Tree:
        return self.grid.values[self.position]


@dataclass(frozen=True)
class _Partial:
    """A variant on its way: each round picks from the outermost grids, or resolves the other values."""

    spec: Tree
    picks: tuple[_Pick, ...] = ()
    filled: tuple[Path, ...] = ()
    rounds: int = 0
    peers: int = 1  # how many there would be, if each pick led to as many as these did


@dataclass(frozen=True)
class Expansion:
    """One pass over a spec.

    Attributes:
        seed: Fixes the draws.
        repeat: Which pass this is. Each draws anew.
        draw: Takes the place of sampling, as a search does.
        repeats: How many passes an experiment makes. If given, an experiment's limits apply.
        shares_draws: Whether every point of the grids gets the same draws.
    """

    seed: int | None
    repeat: int = 0
    draw: Draw | None = None
    repeats: int | None = None
    shares_draws: bool = False

    def variants(self, spec: Tree) -> Iterator[Variant]:
        """Lazily yields the variants."""
        syntax.refuse_spaces_in_objects(spec)
        yield from self._complete(_Partial(spec))

    def _complete(self, partial: _Partial) -> Iterator[Variant]:
        varying = sorted(syntax.find_varying(partial.spec), key=lambda found: trees.order(found[0]))
        if not varying:
            spec = syntax.without_literals(partial.spec)
            yield Variant(spec, {path: trees.at(spec, path) for path in partial.filled})
            return
        paths = [path for path, _ in varying]
        if partial.rounds > trees.MAX_DEPTH:
            raise UserError("keeps giving values that vary", trees.place(paths[0][:_KEYS_SHOWN]))
        partial = replace(partial, rounds=partial.rounds + 1)
        grids = [_PlacedGrid(path, found.values) for path, found in varying if isinstance(found, Grid)]
        for further in self._pick_from(grids, partial) if grids else [self._resolve(paths, partial)]:
            yield from self._complete(further)

    def _pick_from(self, grids: list[_PlacedGrid], partial: _Partial) -> Iterator[_Partial]:
        count = math.prod(len(grid.values) for grid in grids)
        peers = partial.peers * count
        if self.repeats:
            limits.check_trial_count(count)
            if peers * self.repeats > _ESTIMATE_MARGIN * limits.MAX_TRIALS:
                limits.check_trial_count(peers * self.repeats, "about")
        filled = (*partial.filled, *(grid.path for grid in grids))
        for backwards in itertools.product(*(range(len(grid.values)) for grid in reversed(grids))):
            picks = list(map(_Pick, grids, reversed(backwards)))
            spec = trees.replaced(partial.spec, {pick.grid.path: pick.value for pick in picks})
            yield _Partial(spec, (*partial.picks, *picks), filled, partial.rounds, peers)

    def _resolve(self, paths: list[Path], partial: _Partial) -> _Partial:
        with limits.counting_work() as work:
            spec, filled = Resolver(partial.spec, self._evaluator(partial.picks)).resolve(paths)
        if self.repeats:
            limits.check_experiment_work(work, partial.peers * self.repeats)
        return replace(partial, spec=spec, filled=(*partial.filled, *filled))

    def _evaluator(self, picks: tuple[_Pick, ...]) -> Evaluate:
        variant_name = self._name_of(() if self.shares_draws else picks)
        draws_so_far: Counter[Path] = Counter()

        def evaluate(path: Path, unresolved: Unresolved, view: Tree) -> Tree:
            draws_so_far[path] += 1
            name = f"{variant_name} {trees.place(path)} {draws_so_far[path]}"
            with nullcontext() if self.seed is None else seeded_globals(derive_seed(name)):
                if isinstance(unresolved, Computed):
                    return unresolved.function(view)
                return self.draw(name, path, unresolved) if self.draw else unresolved.sample()

        return evaluate

    def _name_of(self, picks: tuple[_Pick, ...]) -> str:
        """Names a point of the grids by its values and not their order, so widening a grid changes no other variant."""
        if self.seed is None:
            return ""
        parts = [self.seed, self.repeat, {pick.grid.path: _outline(pick.value) for pick in picks}]
        earlier_equals = [pick.grid.earlier_equals[pick.position] for pick in picks]
        if any(earlier_equals):  # A value that is listed twice draws twice.
            parts.append(earlier_equals)
        return version_1_fingerprint(parts)[:16]


def _outline(value: Tree) -> Tree:
    """Gives a grid's value without the grids inside it, which may grow."""
    if isinstance(syntax.meaning(value), Grid):
        return None
    if trees.is_container(value):
        return trees.mapped(value, lambda _, child: _outline(child))
    return value
