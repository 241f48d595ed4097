"""An optimizer's nets by id, and their folder of files."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Self, cast

from l2l._support.files import make_folder, write_atomically
from l2l._support.fingerprints import fingerprint
from l2l._support.naming import Weights
from l2l._support.seeds import derive_seed, framework_seed, seeded_globals
from l2l.checkpoint import net_file, pretrained
from l2l.checkpoint.folders import saved_files
from l2l.checkpoint.net_config import ConfiguredNet, build, configure
from l2l.checkpoint.provenance import Training
from l2l.errors import UserError, inside, listing
from l2l.nets.assignments import FROZEN, NamesByNet
from l2l.nets.plain import making_plain_nets
from l2l.nets.registry import class_name
from l2l.nets.weights import AnyNet, TrainedWeights, get_weights, set_weights

if TYPE_CHECKING:
    from l2l.nets.modules.net import Net

_NET_ID = re.compile(r"\w[\w .+-]{0,99}")


class NetSet:
    """An optimizer's nets. Each keyword is a net's id, and its value is `{net, net_options, net_path}`.

    Attributes:
        trainings: Those since the nets were made or loaded, which their files will record.
    """

    def __init__(self, /, **nets: Mapping[str, object]) -> None:
        self._configured: dict[str, ConfiguredNet] = {}
        for net_id, config in nets.items():
            if not _NET_ID.fullmatch(net_id) or net_id.lower() in map(str.lower, self._configured):
                raise UserError(f"the net id {net_id!r} can't name a file of its own; use letters, digits, _ and -")
            with inside(net_id):
                self._configured[net_id] = configure(config)
        saved = {
            net_id: configured.description for net_id, configured in self._configured.items() if configured.description
        }
        self._variables = {net_id: configured.variables for net_id, configured in saved.items()}
        self._patterns = net_file.saved_assignments(saved)
        self.trainings: list[Training] = []
        self._start: str | None = None  # the fingerprint of the weights, from when they were first seen

    @property
    def nets(self) -> "dict[str, Net]":
        """The nets by id, as Sonnet modules."""
        self.keep_start()
        self._configured = {net_id: configured.as_module() for net_id, configured in self._configured.items()}
        return cast("dict[str, Net]", self.held_nets)

    @property
    def held_nets(self) -> dict[str, AnyNet]:
        """The nets by id, without loading TensorFlow: a plain net stays plain."""
        self.keep_start()
        return {net_id: configured.net for net_id, configured in self._configured.items()}

    @property
    def net_assignments(self) -> NamesByNet | None:
        """The net assignments that the optimizer was last bound or saved with, if any."""
        return dict(self._patterns) if self._patterns.keys() >= self._configured.keys() else None

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Opens what `save` wrote. It keeps its net assignments unless it is given others.

        Args:
            path: A folder, one of its files, `pretrained:NAME` or `hf://owner/name`.

        Returns:
            An optimizer with the saved nets.

        Raises:
            UserError: If a file is missing, damaged or the original's, or its class hasn't been imported.
        """
        place = pretrained.resolved(Path(path))
        return cls(**{net_id: {"net_path": file} for net_id, file in saved_files(place).items()})

    def save(self, path: str | os.PathLike[str] | None = None) -> dict[str, Weights]:
        """Writes `<net id>.l2l` for each net.

        Args:
            path: The folder, which is made if need be. Without one, nothing is written.

        Returns:
            `{file: {layer: {field: array}}}`, or the same by net id if there is no path.

        Raises:
            UserError: If a weight isn't finite, or the folder holds nets with other ids. Nothing is written then.
        """
        weights = {net_id: get_weights(net) for net_id, net in self.held_nets.items()}
        if path is None:
            return weights
        folder = Path(path).expanduser()
        others = [file.name for net_id, file in net_file.in_folder(folder).items() if net_id not in weights]
        if others:
            raise UserError(
                f"{folder} holds another optimizer's nets ({listing(others)}); remove them, or save elsewhere"
            )
        contents = {net_id: net_file.encode(weights[net_id], self.describe(net_id)) for net_id in weights}
        files = {net_id: folder / f"{net_id}{net_file.SUFFIX}" for net_id in weights}
        make_folder(folder)
        for net_id, file in files.items():
            write_atomically(file, contents[net_id])
        return {str(file): weights[net_id] for net_id, file in files.items()}

    def restore(self, weights: Mapping[str, Weights]) -> None:
        """Sets all of the nets' weights to what `save` returned without a path."""
        if weights.keys() != self.held_nets.keys():
            raise UserError(f"it holds the nets {listing(weights)}, but this run has {listing(self.held_nets)}")
        for net_id, net in self.held_nets.items():
            set_weights(net, weights[net_id])

    def trained_weights(self) -> TrainedWeights:
        """Gives access to the weights that meta-training changes."""
        return TrainedWeights(self.held_nets)

    def describe(self, net_id: str) -> net_file.Description:
        """Gives the metadata that a net's file would have."""
        configured = self._configured[net_id]
        options, unsaved = configured.saved_options()
        return net_file.Description(
            net=class_name(configured.net_class),
            net_options=options,
            unsaved_options=unsaved,
            variables=self._variables.get(net_id, []),
            assignment=self._patterns.get(net_id),
            saved_with=list(self._configured),
            frozen=[] if FROZEN in self._configured else self._patterns.get(FROZEN, []),
            code=configured.code,
            provenance=self._provenance(configured),
        )

    def configs(self) -> dict[str, dict[str, object]]:
        """Gives the configs that would build nets like these, without their files."""
        return {
            net_id: {"net": configured.net_class, "net_options": configured.options}
            for net_id, configured in self._configured.items()
        }

    def is_untrained(self) -> bool:
        """Whether the weights are still a random start."""
        is_loaded = any(configured.is_loaded for configured in self._configured.values())
        return not is_loaded and self._start in (None, self._fingerprint())

    def keep_start(self) -> None:
        """Marks the start weights as seen, so that no later seed draws them again."""
        if self._start is None:
            self._start = self._fingerprint()

    def _provenance(self, configured: ConfiguredNet) -> list[Training]:
        earlier = configured.description.provenance if configured.description else []
        trainings = [training for training in self.trainings if training.updates != 0]
        first = [training.model_copy(update={"parent": configured.parent}) for training in trainings[:1]]
        return earlier + first + trainings[1:]

    def _fingerprint(self) -> str:
        return fingerprint([get_weights(configured.net) for configured in self._configured.values()])

    def _seed_start(self, seed: int, for_tensorflow: bool) -> None:
        """Draws the start weights again from `seed`, unless they have been seen or TensorFlow's own seed fixed them."""
        drawn = {net_id: configured for net_id, configured in self._configured.items() if not configured.is_loaded}
        if self._start is not None or not drawn:
            return
        seed = derive_seed(seed, "nets")
        if for_tensorflow and _has_users_tensorflow_seed():
            return
        with seeded_globals(seed), _tensorflow_seeded(seed) if for_tensorflow else making_plain_nets(seed):
            for net_id, configured in drawn.items():
                self._configured[net_id] = configured._replace(net=build(configured.net_class, configured.options))


def _has_users_tensorflow_seed() -> bool:
    from l2l._tensorflow.private import global_seed

    return global_seed() not in (None, framework_seed())


@contextmanager
def _tensorflow_seeded(seed: int) -> Iterator[None]:
    """Seeds TensorFlow within, and then gives it a trial's seed again, or none."""
    import tensorflow as tf

    from l2l._tensorflow.private import global_seed

    trial_seed = global_seed()
    tf.random.set_seed(seed)
    try:
        yield
    finally:
        tf.random.set_seed(trial_seed)
