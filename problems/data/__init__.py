"""Finding, fetching and reading data sets."""

from problems import checks
from problems.data import cifar, mnist, sources
from problems.data.sources import Folder, Splits

__all__ = ["load"]

_SOURCES = {source.name: source for source in (mnist.MNIST, mnist.FASHION_MNIST, cifar.CIFAR10)}


def load(name: str, path: Folder = None) -> Splits:
    """Loads a data set of images as NumPy arrays, from where the built-in problems find it.

    Args:
        name: `mnist`, `fashion_mnist` or `cifar10`.
        path: Its folder, in place of `L2L_DATA_DIR`.

    Returns:
        `{"train": (images, labels), "test": (images, labels)}`, with the images as bytes.

    Raises:
        ProblemError: If the name is unknown, or the data is missing or damaged.
    """
    return sources.load(_SOURCES[checks.one_of("data set", name, _SOURCES)], path)
