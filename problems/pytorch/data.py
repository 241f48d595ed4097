"""Data as PyTorch's users hold it, in a form from which a seed can choose a batch."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import optree
import torch
from torch.utils import data as torch_data

from problems.checks import ProblemError

Batch = Any  # tensors, within any lists, tuples and dicts

MAX_BATCHES = 100_000  # of data that can only be iterated over. They stop one that never ends.
MAX_BYTES = 2**31
_DEFAULT_BATCH_SIZE = 32


class Batches(Protocol):
    """Some data, as batches."""

    batch_size: int

    def draw(self, size: int | None = None) -> Batch:
        """Draws a batch with PyTorch's global generator, of another size if one is given and the data allows it."""

    def __iter__(self) -> Iterator[Batch]:
        """Goes through all of the data once."""


@dataclass(frozen=True)
class _Tensors:
    """Tensors with a row for each example."""

    tensors: Batch

    def __call__(self, rows: torch.Tensor) -> Batch:
        return optree.tree_map(lambda tensor: tensor[rows], self.tensors)


@dataclass(frozen=True)
class _Items:
    """A Dataset that is read example by example, so that it needn't fit in memory and may augment each anew."""

    dataset: torch_data.Dataset
    collate: Callable[[list], Batch]

    def __call__(self, rows: torch.Tensor) -> Batch:
        read_many = getattr(self.dataset, "__getitems__", None)
        return self.collate(read_many(rows.tolist()) if read_many else [self.dataset[row] for row in rows.tolist()])


class _Examples:
    """Examples that are drawn with replacement. If they fit in one batch, every batch is all of them."""

    def __init__(self, read: Callable[[torch.Tensor], Batch], rows: torch.Tensor, batch_size: int) -> None:
        self._read = read
        self._rows = rows
        self.batch_size = batch_size

    def draw(self, size: int | None = None) -> Batch:
        size = size or self.batch_size
        if size >= len(self._rows):
            return self._read(self._rows)
        return self._read(self._rows[torch.randint(len(self._rows), [size], device="cpu")])

    def __iter__(self) -> Iterator[Batch]:
        return map(self._read, self._rows.split(self.batch_size))


class _WholeBatches:
    """Batches that the user's own code has formed, which are drawn whole."""

    def __init__(self, batches: list[Batch]) -> None:
        self._batches = batches
        self.batch_size = max(map(size_of, batches))

    def draw(self, size: int | None = None) -> Batch:
        return self._batches[int(torch.randint(len(self._batches), [], device="cpu"))]

    def __iter__(self) -> Iterator[Batch]:
        return iter(self._batches)


def read(name: str, data: Any, batch_size: int | None, default_batch_size: int = _DEFAULT_BATCH_SIZE) -> Batches:
    """Checks the argument `name`. A DataLoader's batch size comes between `batch_size` and the default."""
    if isinstance(data, torch_data.IterableDataset):
        data = torch_data.DataLoader(data, batch_size or default_batch_size)
    if isinstance(data, torch_data.DataLoader):
        return _from_loader(name, data, batch_size)
    if isinstance(data, tuple | Mapping | torch.Tensor | np.ndarray) or _is_list_of_arrays(data):
        tensors = _tensors(name, data)
        return _Examples(_Tensors(tensors), _rows(name, range(size_of(tensors))), batch_size or default_batch_size)
    if not (hasattr(data, "__getitem__") and hasattr(data, "__len__")) or isinstance(data, str) or _is_table(data):
        raise ProblemError(
            f"{name} should be (inputs, targets) as tensors or arrays, a Dataset or a DataLoader; "
            f"got a {type(data).__name__}"
        )
    rows = _rows(name, range(len(data)))
    return _from_dataset(data, rows, torch_data.default_collate, batch_size or default_batch_size)


def leaves_of(batch: Batch) -> list[torch.Tensor]:
    """Lists a batch's tensors."""
    if isinstance(batch, Mapping):  # Hugging Face's are no dicts.
        batch = list(batch.values())
    if isinstance(batch, list | tuple):
        return [leaf for part in batch for leaf in leaves_of(part)]
    return [batch] if isinstance(batch, torch.Tensor) else []


def size_of(batch: Batch) -> int:
    """Counts a batch's examples, by its first tensor."""
    return next((len(leaf) for leaf in leaves_of(batch) if leaf.dim()), 1)


def _from_loader(name: str, loader: torch_data.DataLoader, batch_size: int | None) -> Batches:
    forms_own_batches = isinstance(loader.dataset, torch_data.IterableDataset) or loader.batch_size is None
    if not forms_own_batches:
        rows = _sampled_rows(name, loader.sampler)
        return _from_dataset(loader.dataset, rows, loader.collate_fn, batch_size or loader.batch_size)
    if batch_size not in (None, loader.batch_size):
        raise ProblemError(f"{name} is a DataLoader that forms its own batches, so leave its batch size out")
    return _WholeBatches(_read_all(name, loader))


def _sampled_rows(name: str, sampler: torch_data.Sampler) -> torch.Tensor:
    """Lists the examples that a sampler may give. It may hold a split's rows, or give some more often than others."""
    if type(sampler) is torch_data.RandomSampler:
        return _rows(name, range(len(sampler.data_source)))
    return _rows(name, sorted(map(int, sampler)))


def _from_dataset(dataset: Any, rows: torch.Tensor, collate: Callable[[list], Batch], batch_size: int) -> _Examples:
    while type(dataset) is torch_data.Subset:
        rows = torch.as_tensor(dataset.indices)[rows]
        dataset = dataset.dataset
    is_only_tensors = type(dataset) is torch_data.TensorDataset and collate is torch_data.default_collate
    return _Examples(_Tensors(dataset.tensors) if is_only_tensors else _Items(dataset, collate), rows, batch_size)


def _rows(name: str, numbers: range | list[int]) -> torch.Tensor:
    if not numbers:
        raise ProblemError(f"{name} is empty")
    return torch.tensor(numbers, device="cpu")


def _read_all(name: str, loader: torch_data.DataLoader) -> list[Batch]:
    batches = []
    size = 0
    for batch in itertools.islice(loader, MAX_BATCHES + 1):
        batches.append(batch)
        size += sum(leaf.nbytes for leaf in leaves_of(batch))
        if size > MAX_BYTES or len(batches) > MAX_BATCHES:
            raise ProblemError(
                f"{name} can only be iterated over, so it is held in memory, and it is past the limit of "
                f"{MAX_BYTES >> 30} GiB or {MAX_BATCHES:,} batches; give a part of it, or a Dataset that has a length"
            )
    if not batches:
        raise ProblemError(f"{name} is empty")
    return batches


def _is_list_of_arrays(data: Any) -> bool:
    """Tells `[inputs, targets]` from a list of examples."""
    return isinstance(data, list) and len(data) == 2 and all(hasattr(part, "__array__") for part in data)


def _is_table(data: Any) -> bool:
    return hasattr(data, "iloc")


def _tensors(name: str, data: Any) -> Batch:
    def tensor_of(part: Any) -> Batch:
        if isinstance(part, Mapping):
            return {key: tensor_of(value) for key, value in part.items()}
        if isinstance(part, tuple) or _is_list_of_arrays(part):
            return tuple(map(tensor_of, part))
        if isinstance(part, torch.Tensor):
            return part.detach()
        array = np.array(part)
        if array.dtype.kind not in "biuf":
            raise ProblemError(f"{name} should hold numbers, but it has an array of {array.dtype}; encode that first")
        return torch.from_numpy(array.astype(np.int64) if array.dtype.kind == "i" else array)

    tensors = tensor_of(data)
    shapes = [list(leaf.shape) for leaf in leaves_of(tensors)]
    if not shapes or not all(shape and shape[0] == shapes[0][0] for shape in shapes):
        raise ProblemError(f"each tensor in {name} should have a row for each example, but the shapes are {shapes}")
    return tensors
