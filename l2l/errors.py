"""Errors that name the place, the value and the fix."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

MOST_NAMES_LISTED = 20


class UserError(ValueError):
    """A mistake in what the user gave. The command line prints it as one line, and exits with status 2.

    Args:
        message: What is wrong, and how to fix it.
        place: The path of the value within the user's input, such as `config.nets.cw`.
    """

    def __init__(self, message: str, place: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.place = place

    def __str__(self) -> str:
        return f"{self.place}: {self.message}" if self.place else self.message


class DamagedError(UserError):
    """A file whose contents aren't what its format says."""


class DivergedError(RuntimeError):
    """Training kept giving losses that aren't finite. In a sweep, raising it ends a trial as `diverged`."""


@contextmanager
def inside(place: str) -> Iterator[None]:
    """Puts `place` in front of the place of any UserError raised within."""
    try:
        yield
    except UserError as error:
        error.place = ".".join(filter(None, [place, error.place]))
        raise


def listing(names: Iterable[object]) -> str:
    """Joins names into one short phrase."""
    texts = [str(name) for name in names]
    shown = ", ".join(texts[:MOST_NAMES_LISTED]) or "none"
    left_out = len(texts) - MOST_NAMES_LISTED
    return f"{shown} and {left_out} more" if left_out > 0 else shown


def unknown(kind: str, name: object, known: Iterable[str], place: str = "") -> UserError:
    """Makes an error that suggests the nearest known name, and lists them all."""
    known = list(known)
    nearest = difflib.get_close_matches(str(name), known, n=1)
    hint = f'did you mean "{nearest[0]}"? ' if nearest else ""
    return UserError(f'unknown {kind} "{name}"; {hint}(known: {listing(known)})', place)
