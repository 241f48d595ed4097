"""Stored scores: the rivals' that come with l2l, and those in a benchmark's own folder."""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np

from l2l._support.files import write_atomically
from l2l._support.fingerprints import fingerprint
from l2l.benchmarking import protocol
from l2l.benchmarking.candidates import Candidate
from l2l.errors import DamagedError, UserError

FILE = "results.jsonl"
FORMAT_VERSION = 1

_RIVALS_FOLDER = Path(__file__).parent / "rivals"
_DIGEST_DIGITS = 16
_PROBE_DIGITS = 7
_RELATIVE_ROUNDING = 1e-4  # between machines
_NOISE_FLOOR = 1e-6  # as a share of a probe's largest figure


class Key(NamedTuple):
    """What a result is known by, so that it is never taken for another task's, optimizer's or protocol's."""

    task: str
    digest: str  # of the protocol, the number of steps and the optimizer
    probe: list[float]  # the task's figures at its start. They are compared within rounding, so they are not digested.

    @classmethod
    def of(cls, task: str, steps: int, probe: protocol.Probe, candidate: Candidate) -> "Key":
        """Makes the key of an optimizer's result on a task."""
        digest = fingerprint([protocol.SETTINGS, steps, candidate.digest])[:_DIGEST_DIGITS]
        return cls(task, digest, [float(f"{figure:.{_PROBE_DIGITS}g}") for figure in probe.figures])

    def matches(self, other: "Key") -> bool:
        """Whether both stand for the same run."""
        if (self.task, self.digest, len(self.probe)) != (other.task, other.digest, len(other.probe)):
            return False
        floor = _NOISE_FLOOR * np.abs(self.probe).max()
        return np.allclose(self.probe, other.probe, rtol=_RELATIVE_ROUNDING, atol=floor)


class Result(NamedTuple):
    """One optimizer's scores on one task, as a line of a file."""

    key: Key
    optimizer: str  # its label, for people to read
    scores: protocol.Scores
    seconds: float  # of processor time, with any tuning

    def line(self) -> str:
        """Encodes the result as a line of JSON."""
        fields = {"format_version": FORMAT_VERSION, "task": self.key.task, "optimizer": self.optimizer}
        return json.dumps(fields | {"scores": self.scores, "seconds": self.seconds} | self.key._asdict()) + "\n"


class Store:
    """The results in a folder, which the caller must own, together with the rivals' that come with l2l."""

    def __init__(self, folder: Path) -> None:
        self._file = folder / FILE
        self._saved = read(self._file) if self._file.exists() else []
        self._included = [result for file in sorted(_RIVALS_FOLDER.glob("*.jsonl")) for result in read(file)]

    def find(self, key: Key) -> Result | None:
        """Finds the result that has this key."""
        return next((result for result in (*self._saved, *self._included) if key.matches(result.key)), None)

    def add(self, result: Result) -> None:
        """Saves a result in the folder."""
        self._saved.append(result)
        write_atomically(self._file, "".join(saved.line() for saved in self._saved).encode())


def read(file: Path) -> list[Result]:
    """Reads a file of results."""
    results = []
    for number, line in enumerate(file.read_bytes().splitlines(), start=1):
        try:
            fields = json.loads(line)
            is_newer = fields["format_version"] > FORMAT_VERSION
            if not is_newer:
                key = Key(fields["task"], fields["digest"], fields["probe"])
                results.append(Result(key, fields["optimizer"], fields["scores"], fields["seconds"]))
        except (ValueError, TypeError, KeyError):
            raise DamagedError(
                f"line {number} of {file} is damaged; remove it, and that result is made again"
            ) from None
        if is_newer:
            raise UserError(f"{file} was written by a newer l2l; upgrade l2l, or choose another save_path")
    return results
