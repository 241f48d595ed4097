"""Expands a spec into its variants."""

import itertools
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from typing import Any

from l2l._support.fingerprints import fingerprint
from l2l._support.seeds import derive_seed, seeded_globals
from l2l.errors import UserError
from l2l.space import distributions as space
from l2l.space import tags, trees
from l2l.space.distributions import Choice, Computed, Grid, Range
from l2l.space.resolver import Resolver
from l2l.space.trees import Path

Draw = Callable[[str, Path, Choice | Range], Any]  # given a name for this very draw, its path and its distribution


def generate_variants(spec: Any, seed: int | None = None) -> Iterator[tuple[str, Any]]:
    """Lazily yields `(tag, resolved spec)`. The first grid, in sorted order of paths, varies fastest."""
    return expand(spec, seed, 0)


def expand(spec: Any, seed: int | None, repeat: int, draw: Draw | None = None) -> Iterator[tuple[str, Any]]:
    """A draw depends on the grids' values and not on their order, so widening a grid changes no other variant."""

    def variants(spec: Any, filled: list[Path], chosen: list[Any], rounds: int) -> Iterator[tuple[str, Any]]:
        varying = dict(sorted(space.find_varying(spec), key=lambda found: trees.order(found[0])))
        grids = {path: found.values for path, found in varying.items() if isinstance(found, Grid)}
        if varying and rounds > trees.MAX_DEPTH:
            raise UserError("keeps giving values that vary", trees.place(next(iter(varying))[:5]))
        if grids:
            for backwards in itertools.product(*reversed(grids.values())):
                values = dict(zip(grids, reversed(backwards), strict=True))
                yield from variants(
                    trees.replaced(spec, values), [*filled, *grids], [*chosen, *values.items()], rounds + 1
                )
        elif varying:
            spec, paths = Resolver(spec, evaluator(chosen)).resolve(varying)
            yield from variants(spec, [*filled, *paths], chosen, rounds + 1)
        else:
            resolved = space.plain(spec)
            yield tags.tag({path: trees.at(resolved, path) for path in filled}), resolved

    def evaluator(chosen: list[Any]) -> Callable[[Path, Any, Any], Any]:
        variant = "" if seed is None else fingerprint([seed, repeat, {path: _outline(value) for path, value in chosen}])
        counts: dict[Path, int] = {}

        def evaluate(path: Path, found: Computed | Choice | Range, view: Any) -> Any:
            counts[path] = counts.get(path, 0) + 1
            name = f"{variant[:16]} {trees.place(path)} {counts[path]}"
            with nullcontext() if seed is None else seeded_globals(derive_seed(name)):
                if isinstance(found, Computed):
                    return found(view)
                return draw(name, path, found) if draw else found.sample()

        return evaluate

    return variants(spec, [], [], 0)


def _outline(value: Any) -> Any:
    """A grid's value without the grids inside it, which may grow."""
    if isinstance(space.meaning(value), Grid):
        return None
    return trees.mapped(value, lambda _, child: _outline(child)) if trees.is_container(value) else value
