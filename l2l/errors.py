"""Errors that name the place, the value and the fix."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any


class UserError(ValueError):
    """A mistake in what the user gave. The command line prints it as one line."""

    def __init__(self, message: str, place: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.place = place

    def __str__(self) -> str:
        return f"{self.place}: {self.message}" if self.place else self.message


class DamagedError(UserError):
    """A file that can't be read as what it should be."""


class DivergedError(RuntimeError):
    """Training kept producing non-finite losses."""


@contextmanager
def inside(place: str) -> Iterator[None]:
    """Puts `place` in front of the place of any UserError raised within."""
    try:
        yield
    except UserError as error:
        error.place = ".".join(filter(None, [place, error.place]))
        raise


def listing(names: Iterable[Any], most: int = 20) -> str:
    texts = [str(name) for name in names]
    rest = f" and {len(texts) - most} more" if len(texts) > most else ""
    return (", ".join(texts[:most]) or "none") + rest


def unknown(kind: str, name: Any, known: Iterable[str], place: str = "") -> UserError:
    """An error that suggests the nearest known name and lists them all."""
    known = list(known)
    nearest = difflib.get_close_matches(str(name), known, n=1)
    hint = f'did you mean "{nearest[0]}"? ' if nearest else ""
    return UserError(f'unknown {kind} "{name}"; {hint}(known: {listing(known)})', place)
